from dataclasses import dataclass

from sparkdl import _checks
from sparkdl.graph import Emitter, Lowered, Primitive, View


@dataclass(frozen=True)
class Dropout(Primitive, name="dropout"):
    p: float

    def __post_init__(self) -> None:
        _checks.number("p", self.p, 0, 1)

    def lower(self, emit: Emitter, x: View) -> Lowered:
        if not emit.training or self.p == 0:
            return x, lambda dy: [dy]
        stream = emit.stream()

        # The mask follows from the key, so backward makes it again and nothing is stored.
        def masked(view: View) -> View:
            view = emit.dense(view, x.order)
            out = emit.over(view)
            flat = {"x": view.permute(x.order), "y": out.permute(x.order)}
            emit.call("dropout", **flat, key=emit.key, stream=stream, p=self.p)
            return out

        return masked(x), lambda dy: [masked(dy)]
