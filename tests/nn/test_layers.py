"""Every case in `cases/` meets every check."""

import numpy as np
import pytest

import sparkdl
from sparkdl import nn
from tests.nn.cases import CASES
from tests.nn.comparison import Expected, backward, listed


@pytest.fixture(scope="module", params=CASES)
def expected(request):
    return Expected(CASES[request.param])


def test_equals_pytorch(expected, isa):
    expected.check("float32")
    expected.check("float64")


def test_gradients_equal_finite_differences(expected):
    """Along one random direction for each input and each parameter."""
    model, random, step = expected.model(), np.random.default_rng(1), 1e-7
    model.forward(*expected.inputs)
    gradients = dict(enumerate(backward(model, expected.seeds))) | model.gradients()

    def objective(key, change):
        inputs = [x + change if i == key else x for i, x in enumerate(expected.inputs)]
        model.load_state_dict(expected.state)
        if key in expected.state:
            model.load_state_dict({key: expected.state[key] + change}, strict=False)
        return sum(map(np.vdot, listed(model.forward(*inputs)), expected.seeds))

    for key, gradient in gradients.items():
        if gradient is not None:
            # A layer may hold part of an array still, as an embedding does its padding's row.
            direction = random.standard_normal(gradient.shape) * (gradient != 0)
            rise = objective(key, step * direction) - objective(key, -step * direction)
            slope = np.vdot(gradient, direction)
            assert rise / (2 * step) == pytest.approx(slope, rel=1e-5, abs=1e-5), key


def test_a_loaded_model_gives_the_same_bits(expected, tmp_path):
    def results(model):
        outputs = listed(model.predict(*expected.inputs)) + listed(model.forward(*expected.inputs))
        return outputs, backward(model, expected.seeds), model.gradients(), model.state_dict()

    model = expected.model("float32")
    model.save(tmp_path)
    np.testing.assert_equal(results(sparkdl.load(tmp_path)), results(model))


def test_shapes_are_known_without_running(expected):
    shapes = expected.model().output_shape
    rows = [y.shape[1:] for y in expected.outputs]
    assert rows == (shapes if isinstance(shapes, list) else [shapes])


def test_every_layer_has_a_case():
    def kinds(module):
        return {type(module)}.union(*(kinds(child) for _, child in module.named_children()))

    public = {getattr(nn, name) for name in nn.__all__}
    layers = {kind for kind in public if isinstance(kind, type) and issubclass(kind, nn.Module)}
    used = set().union(*(kinds(case.build(nn)) for case in CASES.values()))
    assert not layers - {base for kind in used for base in kind.__mro__}


def test_every_function_has_a_case():
    used = {name for case in CASES.values() for name in case.functions}
    assert not set(nn.functional.__all__) - used
