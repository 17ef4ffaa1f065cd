import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparkdl import _checks
from sparkdl._memory import aligned_zeros
from sparkdl._storage import Location
from sparkdl.graph import Array, Shape
from sparkdl.model import centres, reports, saving
from sparkdl.model.extraction import extracted
from sparkdl.model.inputs import row_shapes, tokenized
from sparkdl.model.passes import Passes
from sparkdl.model.state import DTYPES, Description, State
from sparkdl.nn import Module
from sparkdl.nn.tracing import trace

_alive: "weakref.WeakSet[Model]" = weakref.WeakSet()


class Model:
    """A network traced at an input shape, and its weights.

    `input_shape` is one row's, or a list of shapes for several inputs. Other batch sizes, and other
    image sizes that the layers allow, are planned when they arrive.
    """

    _state: State
    _lock: "threading.RLock"
    _passes: Passes | None
    _gradient: Array | None
    _in_fit = False

    def __init__(
        self,
        network: Module,
        input_shape: Sequence[int] | Sequence[Sequence[int]],
        seed: int = 0,
        dtype: DTypeLike = "float32",
    ) -> None:
        _checks.instance("network", network, Module, "a sparkdl.nn.Module")
        if isinstance(dtype, type | np.dtype) and dtype in (np.float32, np.float64):
            dtype = np.dtype(dtype).name
        dtype = _checks.choice("dtype", dtype, DTYPES)
        graph, buffers = trace(network, row_shapes(input_shape), dtype)
        self._adopt(State(Description(graph, dtype)))
        self._state.load(buffers, strict=False)
        self.reset(seed)

    @property
    def input_shape(self) -> Shape | list[Shape]:
        shapes = [each.shape for each in self._state.graph.inputs]
        return shapes if len(shapes) > 1 else shapes[0]

    @property
    def output_shape(self) -> Shape | list[Shape]:
        """One row's, or a list if the network returns a tuple."""
        shapes = self._state.output_shapes
        return list(shapes) if self._state.graph.returns_tuple else shapes[0]

    @property
    def dtype(self) -> str:
        return self._state.description.dtype

    @property
    def class_names(self) -> list[str] | None:
        """What each class stands for. `fit` sets it from string labels, unless it is set."""
        names = self._state.description.class_names
        return None if names is None else list(names)

    @class_names.setter
    def class_names(self, names: Sequence[str] | None) -> None:
        listed = None
        if names is not None:
            listed = tuple(names) if isinstance(names, list | tuple | np.ndarray) else ()
            if not listed or len({n for n in listed if isinstance(n, str)}) != len(listed):
                _checks.refuse("class_names", "a list of distinct strings", names)
        self._state.description = replace(
            self._state.description, class_names=listed and tuple(map(str, listed))
        )

    @property
    def vocabularies(self) -> dict[tuple[int, int], list[str]]:
        """Each categorical column's values, by (input, position among that input's columns).

        Value i has id i + 1, and any other value has id 0.
        """
        known = self._state.description.vocabularies
        return {(each.input, each.column): list(each.values) for each in known}

    def predict(self, *inputs: ArrayLike) -> Any:
        """The outputs in inference mode, for a batch or for one row.

        A model with a tokenizer takes strings. Pairs are two lists of them, or one list of pairs.
        """
        inputs = tokenized(self._state.description, inputs)
        with self._lock:
            return self._returned(self._running().predict(inputs, self._random))

    def forward(self, *inputs: ArrayLike) -> Any:
        """The outputs in training mode: dropout drops, and batch norm measures this batch."""
        inputs = tokenized(self._state.description, inputs)
        with self._lock:
            key = int(self._random.integers(2**63))
            return self._returned(self._running().forward(inputs, key))

    def backward(self, grad_output: ArrayLike | Sequence[ArrayLike]) -> Any:
        """Add the last forward's parameter gradients, summed over its batch, to those held.

        Returns the input's gradient: a tuple for several, with None for integers.
        """
        several = self._state.graph.returns_tuple
        if several and not isinstance(grad_output, tuple | list):
            _checks.refuse("grad_output", "a tuple with an array for each output", grad_output)
        with self._lock:
            passes = self._running()
            gradients = passes.backward(grad_output if several else [grad_output])  # type: ignore[arg-type]
            self._held()[...] += passes.gradient
        return tuple(gradients) if len(gradients) > 1 else gradients[0]

    def gradients(self, regularized: bool = False) -> dict[str, Array]:
        """Copies of the trainable parameters' gradients g, or if `regularized` of
        `scale * (g + l1 * sign(w) + l2 * w)`."""
        layout, regularized = self._state.layout, _checks.flag("regularized", regularized)
        result: dict[str, Array] = {}
        for each in self._state.graph.parameters:
            if each.trainable:
                g, w = layout.part(self._held(), each), layout.part(self._state.weights, each)
                if regularized:
                    g = each.scale * (g + each.l1 * np.sign(w) + each.l2 * w)
                result |= {name: np.array(g) for name in (each.name, *each.aliases)}
        return result

    def zero_grad(self) -> None:
        self._gradient = None

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights and running statistics, under PyTorch's names. The mean of a
        `Standardize` is in float64 if float32 cannot hold it closely enough."""
        arrays = self._state.arrays() | centres.whole_means(self._state)
        return {
            name: arrays[each.name].copy()
            for each in self._state.graph.parameters
            for name in (each.name, *each.aliases)
        }

    def load_state_dict(self, arrays: Mapping[str, ArrayLike], strict: bool = True) -> None:
        """Without `strict`, missing and unexpected names are passed over. Shapes must match."""
        self._require_idle("load_state_dict")
        if not isinstance(arrays, Mapping):
            _checks.refuse("arrays", "a mapping from names to arrays", arrays)
        with self._lock:
            self._state.load(arrays, _checks.flag("strict", strict))
            self._take_means(arrays)

    def reset(self, seed: int = 0) -> None:
        """Draw new initial weights, and forget statistics and gradients."""
        self._require_idle("reset")
        with self._lock:
            if self._state.description.centres:
                self.release()
            self._state.initialise(_checks.random_seed(seed))
            self._random = np.random.default_rng(seed)
            self.zero_grad()

    def freeze(self, *paths: str, frozen: bool = True) -> None:
        """Stop training the layers or parameters at these paths, or all if none is given.
        Their batch norms then use their running statistics. `frozen=False` undoes it."""
        self._require_idle("freeze")
        state = self._state
        graph = state.graph.with_frozen(paths or [""], _checks.flag("frozen", frozen))
        changed = State(replace(state.description, graph=graph))
        changed.load(state.arrays(), strict=True)
        replace_state(self, changed)

    def extract(self, path: str) -> "Model":
        """A model of the same inputs that ends at this layer, with a copy of the weights. It
        returns a tuple if the network goes on with several of the layer's results. A side of
        `zoo.two_tower`, "query" or "item", takes only its own inputs."""
        with self._lock:
            return from_state(extracted(self._state, _checks.instance("path", path, str, "text")))

    def summary(self) -> reports.LayerReport:
        """Each layer's output shape, parameters, and forward FLOPs for one row."""
        return reports.summary(self._state.graph)

    def profile(self, batch_size: int = 64, repeats: int = 5) -> reports.LayerReport:
        """Each layer's best time in a training step, forward and backward, on random inputs.
        A layer that was fused into its neighbour is counted there."""
        rows = _checks.integer("batch_size", batch_size)
        repeats = _checks.integer("repeats", repeats, maximum=10_000)
        shapes = [(rows, *each.shape) for each in self._state.graph.inputs]
        plan = Passes(self._state).runner.differentiation(shapes, track_inputs=False)
        return reports.profile(plan, repeats)

    def release(self) -> None:
        """Free the plans and their scratch memory. They are made again when they are needed."""
        with self._lock:
            self._passes = None

    def save(self, path: Location) -> None:
        """Write a folder, at a local path or a URI. Any model there is replaced atomically."""
        with self._lock:
            saving.save(self._state, path)

    def __repr__(self) -> str:
        count = sum(each.size for each in self._state.graph.parameters if not each.statistic)
        return (
            f"Model(input_shape={self.input_shape}, output_shape={self.output_shape}, "
            f"dtype={self.dtype!r}, parameters={count:,})"
        )

    def __getstate__(self) -> tuple[bytes, bytes]:
        return saving.serialise(self._state)

    def __setstate__(self, saved: tuple[bytes, bytes]) -> None:
        self._adopt(saving.deserialise(*saved))

    def _adopt(self, state: State) -> None:
        self._state, self._lock = state, threading.RLock()
        self._random = np.random.default_rng(0)
        self.release()
        self.zero_grad()
        _alive.add(self)

    def _take_means(self, arrays: Mapping[str, object]) -> None:
        before = self._state.description.centres
        centres.take_means(self._state, arrays)
        if self._state.description.centres != before:
            self.release()

    def _require_idle(self, action: str) -> None:
        """A fit's workers, optimizer and checkpoints would not all see a change made under them."""
        if self._in_fit:
            raise ValueError(f"{action}: the model is being trained; do this between two fits")

    def _running(self) -> Passes:
        self._passes = self._passes or Passes(self._state)
        return self._passes

    def _held(self) -> Array:
        if self._gradient is None:
            self._gradient = aligned_zeros(self._state.layout.changing, self.dtype)
        return self._gradient

    def _returned(self, outputs: list[Array]) -> Array | tuple[Array, ...]:
        return tuple(outputs) if self._state.graph.returns_tuple else outputs[0]


def _after_fork() -> None:
    """A child has no other threads, so a lock that one held would never come free. The plans that
    it was using may be half made."""
    for model in list(_alive):
        if model._lock.acquire(blocking=False):
            model._lock.release()
        else:
            model._adopt(model._state)


os.register_at_fork(after_in_child=_after_fork)


def from_state(state: State) -> Model:
    model = Model.__new__(Model)
    model._adopt(state)
    return model


def state_of(model: Model) -> State:
    """The live state, for the other packages. It refuses a user's `model` that is none."""
    return _checks.instance("model", model, Model, "a sparkdl.Model")._state


def replace_state(model: Model, state: State) -> None:
    """For a change of the network itself, between two fits."""
    with model._lock:
        model._state, model._passes, model._gradient = state, None, None


def load(path: Location) -> Model:
    """Open a folder that `Model.save` wrote. No code is read from it."""
    return from_state(saving.load(path))
