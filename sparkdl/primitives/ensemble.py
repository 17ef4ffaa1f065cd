"""The output, in training, of a network whose members each learn by themselves."""

from dataclasses import dataclass

from sparkdl.graph import Emitter, Primitive, Type, View


@dataclass(frozen=True)
class Ensemble(Primitive, name="ensemble"):
    """It is `result`, of shape (batch, ...), while gradients go to the `members`, which are
    (batch, members, ...). A fit reports the loss of the result, and lowers that of each member."""

    def infer(self, result: Type, members: Type) -> Type:
        if (members.shape[:1] + members.shape[2:]) != result.shape:
            raise ValueError(f"expected members of shape {result.shape}, got {members.shape}")
        return Type("float", result.shape)

    def lower(self, emit: Emitter, result: View, members: View) -> View:
        return result
