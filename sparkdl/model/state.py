"""Everything that a model is: a graph, its arrays in one flat buffer, and what its ids mean."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from sparkdl._memory import aligned_zeros
from sparkdl.engine.layout import Layout
from sparkdl.graph import Array, Distribution, Graph, Parameter, Shape
from sparkdl.model.encoding import Encoding, Target
from sparkdl.model.tokenizer import Tokenizer
from sparkdl.primitives.int8 import checked_weights

DTYPES = ("float32", "float64")


@dataclass(frozen=True)
class Vocabulary:
    """The values of a categorical column. It is number `column` of those joined into `input`."""

    input: int
    column: int
    values: tuple[str, ...]


@dataclass(frozen=True)
class Centre:
    """The part of a `Standardize`'s `mean`, in some of its channels, that `centres` describes."""

    mean: str
    channels: tuple[int, ...]
    values: tuple[float, ...]

    def suits(self, graph: Graph) -> bool:
        size = next((each.size for each in graph.parameters if each.name == self.mean), 0)
        within = all(0 <= channel < size for channel in self.channels)
        finite = bool(np.isfinite(self.values).all())
        return within and finite and 0 < len(self.channels) == len(self.values)


@dataclass(frozen=True)
class Adapter:
    """`weight` acts as `weight + scale * up @ down`, or with that product transposed."""

    weight: str
    scale: float
    transposed: bool = False

    @property
    def down(self) -> str:
        return f"{self.weight.removesuffix('.weight')}.lora_A.weight"

    @property
    def up(self) -> str:
        return f"{self.weight.removesuffix('.weight')}.lora_B.weight"


@dataclass(frozen=True)
class Origin:
    """What a model keeps of a Hugging Face checkpoint: its JSON `files` by name, the paths of the
    `head`'s layers, and by path the folder of each Linear that has one of its own."""

    files: tuple[tuple[str, str], ...]
    head: tuple[str, ...]
    homes: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Tower:
    """What one of two joined models had that its graph does not hold. It takes `inputs` inputs."""

    inputs: int
    tokenizer: Tokenizer | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class Description:
    """All of a model but its arrays. This is what is saved as JSON."""

    graph: Graph
    dtype: str
    class_names: tuple[str, ...] | None = None
    vocabularies: tuple[Vocabulary, ...] = ()
    centres: tuple[Centre, ...] = ()
    probabilities: bool = False  # it was imported with a last softmax or sigmoid: see `logits`
    tokenizer: Tokenizer | None = None
    origin: Origin | None = None
    adapters: tuple[Adapter, ...] = ()
    encodings: tuple[Encoding | None, ...] = ()  # for each input, if any has one
    features: tuple[tuple[str, ...], ...] = ()  # each input's columns in the last fit
    target: Target | None = None
    towers: tuple[Tower, ...] = ()

    @property
    def tokenizers(self) -> list[Tokenizer | None]:
        """One for each input."""
        towers = self.towers or [Tower(len(self.graph.inputs), self.tokenizer)]
        return [each.tokenizer for each in towers for _ in range(each.inputs)]


class State:
    def __init__(self, description: Description) -> None:
        for centre in description.centres:
            if not centre.suits(description.graph):
                raise ValueError(
                    f"{centre.mean}: expected a finite centre for some of its channels"
                )
        if tokenizer := description.tokenizer:
            found = [(each.integer, each.shape) for each in description.graph.inputs]
            if found != [(True, (tokenizer.max_length,))]:
                raise ValueError(
                    f"a model with a tokenizer needs one input, of {tokenizer.max_length} ids"
                )
        for encoding, x in zip(description.encodings, description.graph.inputs, strict=False):
            if encoding and (x.integer or x.shape != (encoding.width,)):
                raise ValueError(f"an encoding needs an input of {encoding.width} numbers")
        if description.towers:
            _check_towers(description)
        known = {each.name for each in description.graph.parameters}
        for adapter in description.adapters:
            if not known >= {adapter.weight, adapter.down, adapter.up}:
                raise ValueError(f"{adapter.weight}: expected a weight and its adapter's matrices")
        self.description = description
        self.layout = Layout(description.graph.parameters, description.dtype)
        self.weights = aligned_zeros(self.layout.size, self.layout.dtype)
        values = self.graph.values()
        self.output_shapes = [values[name].shape[1:] for name in self.graph.outputs]
        self.output_dtypes = [values[name].dtype for name in self.graph.outputs]

    @property
    def graph(self) -> Graph:
        return self.description.graph

    @property
    def names(self) -> list[str]:
        """Those of `state_dict`."""
        return [name for each in self.graph.parameters for name in (each.name, *each.aliases)]

    def arrays(self) -> dict[str, Array]:
        """Views of the weights, under each parameter's first name."""
        return {each.name: self.layout.part(self.weights, each) for each in self.graph.parameters}

    def initialise(self, seed: int) -> None:
        self.description = replace(self.description, centres=())
        for parameter in self.graph.parameters:
            if parameter.init.kind != "given":
                # Seeded by name, so that changing one layer leaves the others' values alone.
                random = np.random.default_rng([seed, zlib.crc32(parameter.name.encode())])
                _draw(self.layout.part(self.weights, parameter), parameter.init, random)

    def load(self, arrays: Mapping[str, object], strict: bool) -> None:
        """Either every array is loaded, or none is."""
        by_name = {n: each for each in self.graph.parameters for n in (each.name, *each.aliases)}
        extra = [n for n in arrays if n not in by_name and not _is_batch_count(n)]
        given = {by_name[name] for name in arrays if name in by_name}
        missing = [
            each.name
            for each in self.graph.parameters
            if each not in given and not _is_batch_count(each.name)
        ]
        faults = [
            f"{word} {_listed(names)}"
            for word, names in (("missing", missing), ("unexpected", extra))
            if names and strict
        ]
        converted = {}
        for name in filter(by_name.__contains__, arrays):
            try:
                converted[by_name[name]] = _converted(
                    arrays[name], by_name[name], self.layout.dtype
                )
            except (ValueError, TypeError) as error:
                faults.append(f"{name}: {error}")
        if faults:
            raise ValueError("the arrays do not fit the model: " + _listed(faults, "; "))
        for parameter, array in converted.items():
            self.layout.part(self.weights, parameter)[...] = array


def _check_towers(description: Description) -> None:
    counts, inputs = [each.inputs for each in description.towers], description.graph.inputs
    if len(counts) != 2 or min(counts) < 1 or sum(counts) != len(inputs):
        raise ValueError(f"expected two towers that share out {len(inputs)} inputs, got {counts}")
    for each, own in zip(inputs, description.tokenizers, strict=True):
        if own and (each.integer, each.shape) != (True, (own.max_length,)):
            raise ValueError(f"a tower with a tokenizer needs an input of {own.max_length} ids")


def _is_batch_count(name: object) -> bool:
    return str(name).rpartition(".")[2] == "num_batches_tracked"


def _listed(names: list[str], separator: str = ", ", most: int = 20) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(map(str, names[:most])) + rest


def _converted(given: object, parameter: Parameter, dtype: DTypeLike) -> Array:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers, got {array.dtype}")
    if array.shape not in (parameter.shape, parameter.other_shape):
        raise ValueError(f"expected shape {parameter.shape}, got {array.shape}")
    if parameter.dtype == "int8":
        return checked_weights(array)
    try:
        with np.errstate(over="raise"):
            return array.reshape(parameter.shape).astype(dtype, copy=False)
    except FloatingPointError:
        raise ValueError(f"expected values that fit in {dtype}, got {abs(array).max():g}") from None


def _draw(out: Array, init: Distribution, random: np.random.Generator) -> None:
    """Random values are drawn in float32, so that a seed means the same in both dtypes."""
    if init.kind == "uniform":
        out[...] = random.random(out.shape, np.float32) * np.float32(init.b - init.a) + init.a
    elif init.kind == "normal":
        out[...] = random.standard_normal(out.shape, np.float32) * np.float32(init.b) + init.a
    elif init.kind == "orthogonal":
        out[...] = init.a * _orthogonal(len(out), out[0].size, random).reshape(out.shape)
    elif init.kind == "bilinear":
        out[...] = _tent(out.shape[2:])
    else:
        out[...] = init.a
    if init.zero_row is not None:
        out[init.zero_row] = 0


def _orthogonal(rows: int, columns: int, random: np.random.Generator) -> Array:
    q, r = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T


def _tent(size: Shape) -> Array:
    tent = np.ones(())
    for taps in size:
        slope = 1 - np.abs(np.arange(taps) - (taps - 1) / 2) / ((taps + 1) // 2)
        tent = np.multiply.outer(tent, slope)
    return tent
