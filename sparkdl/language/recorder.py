"""Collects the nodes and parameters that a user's code asks for, and keeps a batch's rows apart."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from sparkdl.graph import Builder, LayerError, Parameter, Primitive, Size, Value
from sparkdl.primitives.elementwise import Arange
from sparkdl.primitives.movement import Flatten, Reshape


def current() -> "Recorder":
    recorder = Builder.current()
    if not isinstance(recorder, Recorder):
        raise ValueError(
            "layers hold no weights and do not run alone: use sparkdl.Model(network, input_shape)"
        )
    return recorder


class Recorder(Builder):
    """`names` gives the paths of each module and free parameter, by identity."""

    def __init__(
        self,
        names: Mapping[int, Sequence[str]],
        precision: str = "float32",
        rows_may_meet: bool = False,
    ) -> None:
        super().__init__(precision=precision)
        self.names, self.rows_may_meet = names, rows_may_meet
        self.parameters: dict[tuple[int, str], Parameter] = {}
        self.used_as_integers: set[str] = set()  # the float inputs that turned out to be ids
        self.asked_for_mode = False
        self._training = False
        self._in_inference: dict[Hashable, list[list[Value]]] = defaultdict(list)

    @property
    def training(self) -> bool:
        self.asked_for_mode = True
        return self._training

    def start_training(self) -> None:
        """What follows is traced in training mode. It shares the nodes that inference has too."""
        self._training = True
        for node in self.nodes:
            results = [self.values[name] for name in node.outputs]
            key = (node.primitive, node.path, *results[0].operands)
            self._in_inference[key].append(results)

    @contextmanager
    def inside(self, module: object) -> Iterator[None]:
        outer = self.layer
        path, kind = self.names.get(id(module), outer[:1])[0], type(module).__name__
        self.layer = path, kind
        try:
            yield
        except LayerError:
            raise
        except ValueError as error:
            raise LayerError(f"{path or 'network'} ({kind}): {error}") from error
        finally:
            self.layer = outer

    def add_parameter(self, owner: object, wanted: Parameter) -> Value:
        """Declare one of `owner`'s arrays. A second call for the same one shares it."""
        key = (id(owner), wanted.name)
        if known := self.parameters.get(key):
            if known.shape != wanted.shape:
                raise ValueError(
                    f"expected every use of this layer to need a {wanted.name} of shape "
                    f"{known.shape}, got one that needs {wanted.shape}"
                )
            return self.values[known.name]
        if id(owner) not in self.names:
            raise ValueError(
                f"a {type(owner).__name__} has weights, so it must be an attribute of the network, "
                "made before forward (a list of layers goes in nn.ModuleList)"
            )
        name, *aliases = (".".join(filter(None, (p, wanted.name))) for p in self.names[id(owner)])
        self.parameters[key] = replace(wanted, name=name, aliases=tuple(aliases))
        return self.given(name, "float", wanted.shape)

    def add(self, primitive: Primitive, operands: Sequence[Value | None]) -> list[Value]:
        if self._training and (same := self._in_inference[(primitive, self.layer[0], *operands)]):
            return same.pop(0)
        results = super().add(primitive, operands)
        if not self.rows_may_meet:
            read = [x for i, x in enumerate(operands) if x and i not in primitive.shape_only]
            _require_rows_apart(primitive, read, results[0])
        return results


def numbers_rows(value: Value) -> bool:
    """Whether it is `arange(batch)`, or that in another shape."""
    while value.primitive and value.primitive.only_moves:
        value = value.operand()
    return isinstance(value.primitive, Arange) and isinstance(value.primitive.size, Size)


def _require_rows_apart(primitive: Primitive, operands: Sequence[Value], result: Value) -> None:
    """A row's result must not depend on the other rows, or on its place among them."""
    given = {n.inner for x in operands for n in x.shape if isinstance(n, Size)} - {None}
    made = [size for size in result.shape if isinstance(size, Size)]
    if isinstance(primitive, Reshape | Flatten) and made and made[0].inner == 0:
        raise ValueError(
            f"expected a shape that keeps the rows of {operands[0].shape} apart, got "
            f"{result.shape}: move the batch axis with permute"
        )
    if len(given) > 1 or not len(given) <= sum(len(size.names) for size in made) <= 1:
        shapes = " and ".join(str(x.shape) for x in operands)
        raise ValueError(
            f"expected the rows of a batch to stay apart, but they meet when {shapes} "
            f"give {result.shape}; only a loss may compare rows"
        )
    moves = primitive.only_moves and len(operands) == 1
    if not moves and any(x.dtype == "int64" and numbers_rows(x) for x in operands):
        raise ValueError(
            "expected arange(batch) only as in x[arange(batch), index], since a row's place in "
            "its batch differs from run to run"
        )
