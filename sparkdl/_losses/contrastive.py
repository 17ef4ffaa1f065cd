"""The loss of retrieval, in which the other rows of a batch are the wrong answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sparkdl import _checks
from sparkdl._losses.loss import Loss
from sparkdl.graph import Input, Shape
from sparkdl.language import Tensor, apply
from sparkdl.language.reductions import normalize
from sparkdl.primitives.contrastive import InBatchCrossEntropy

# What a shard gives in place of a label: hashes of the row's query and of its item, and the number
# of the shard's rows that have that item.
PAIR = Input("pair", (3,), integer=True)
QUERY, ITEM, COUNT = range(3)


@dataclass(frozen=True)
class Contrastive(Loss):
    """For a network that gives a query's vector and its item's. It takes no label.

    A row's loss is the cross entropy of its own item among all those in its shard's part of the
    batch, with the logits `similarity / temperature - log(the item's frequency)`. The similarity is
    the cosine, or without `normalize` the inner product. Other rows with the same item are left
    out. Without `correct_frequency`, a frequent item is punished for being a negative so often.
    """

    task = "pairs"

    temperature: float = 0.1
    normalize: bool = field(default=True, kw_only=True)
    correct_frequency: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        temperature = _checks.number("temperature", self.temperature, above=0)
        object.__setattr__(self, "temperature", temperature)
        for name in "normalize", "correct_frequency":
            object.__setattr__(self, name, _checks.flag(name, getattr(self, name)))

    def _labels(self, outputs: Sequence[Shape]) -> Sequence[Input]:
        if len(outputs) != 2 or outputs[0] != outputs[1] or len(outputs[0]) != 1:
            raise ValueError(
                "Contrastive: expected it to be the only loss of a network that gives two vectors "
                f"of one width, as zoo.two_tower does, got outputs of shapes {list(outputs)}"
            )
        return [PAIR]

    def _row_losses(self, outputs: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
        queries, items = (normalize(x.float()) if self.normalize else x.float() for x in outputs)
        bias = labels[0][:, COUNT].float().log() * -float(self.correct_frequency)
        ids = labels[0][:, ITEM]
        return apply(InBatchCrossEntropy(), queries / self.temperature, items, ids, bias)
