import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from sparkdl import Model, nn, optim
from sparkdl.model.passes import Passes
from tests.nn.case import Case, network
from tests.nn.comparison import Expected, assert_close

ROW = (2, 6, 6)
X = np.random.default_rng(0).standard_normal((5, *ROW))
DY = np.random.default_rng(1).standard_normal((5, 3))


def small(nn=nn):
    body = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
    return network(
        nn, lambda x, body, head: head(body(x).flatten(1)), body=body, head=nn.Linear(16, 3)
    )


@pytest.fixture
def model():
    return Model(small(), ROW, dtype="float64")


def trained(model, x=X, dy=DY):
    return model.forward(x), model.backward(dy), model.gradients()


def assert_scaled(gradients, once, factor):
    assert gradients.keys() == once.keys()
    for name, gradient in gradients.items():
        assert_close(gradient, factor * once[name], "float64", name)


def test_gradients_add_up_until_they_are_zeroed(model):
    once = trained(model)[2]
    assert_scaled(trained(model)[2], once, 2)
    model.zero_grad()
    assert_scaled(model.gradients(), once, 0)
    assert_scaled(trained(model)[2], once, 1)


@pytest.mark.parametrize(
    "interruption",
    [
        lambda model: model.backward(0 * DY),
        lambda model: model.predict(X[::-1]),
        lambda model: model.predict(np.ones((64, *ROW))),
        lambda model: (model.summary(), model.profile(2, 1)),
    ],
)
def test_backward_belongs_to_the_last_forward_whatever_ran_since(model, interruption):
    undisturbed = copy.deepcopy(model)
    _, dx, gradients = trained(undisturbed)
    x = X.copy()
    model.forward(x)
    x[...] = 0
    interruption(model)
    np.testing.assert_equal((model.backward(DY), model.gradients()), (dx, gradients))
    np.testing.assert_equal(model.state_dict(), undisturbed.state_dict())


def test_what_is_returned_is_the_callers_own(model):
    results = (*trained(model), model.predict(X), model.state_dict())
    before = copy.deepcopy(results)
    trained(model, -X)
    model.predict(-X)
    model.reset(1)
    np.testing.assert_equal(results, before)


def test_any_number_of_rows(model):
    x = np.tile(X, (30, 1, 1, 1))
    assert_close(model.predict(x), np.tile(model.predict(X), (30, 1)), "float64")
    assert_close(model.predict(X[0]), model.predict(X)[0], "float64")
    assert model.predict(X[:0]).shape == (0, 3)
    y, dx, gradients = trained(copy.deepcopy(model), X[:1], DY[:1])
    np.testing.assert_equal(trained(model, X[0], DY[0]), (y[0], dx[0], gradients))


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        torch.tensor,
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f8"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
    ],
)
def test_any_kind_of_array(model, form):
    x, dy = np.abs(X * 9).round(), np.abs(DY * 9).round()
    np.testing.assert_equal(trained(copy.deepcopy(model), form(x), form(dy)), trained(model, x, dy))


def test_operands_may_change_places_and_shapes_between_calls():
    model = Model(nn.CSubTableExpand(), [(3, 4), (3, 1)], dtype="float64")
    for a, b in ((2, 3, 4), (1, 3, 1)), ((1, 1, 5), (6, 2, 5)), ((2, 3, 1), (2, 1, 4)):
        x, y = (torch.rand(shape).double().requires_grad_() for shape in (a, b))
        dz = torch.rand((x - y).shape).double()
        (x - y).backward(dz)
        assert_close(model.forward(x.detach(), y.detach()), (x - y).detach().numpy(), "float64")
        for got, expected in zip(model.backward(dz), (x.grad, y.grad), strict=True):
            assert_close(got, expected.numpy(), "float64")


def test_threads_may_share_a_model(model):
    batches = [X[: 1 + i % 5] * i for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal([*pool.map(model.predict, batches)], [*map(model.predict, batches)])


def test_threads_may_trace_one_network_at_once(model):
    shared = small()
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda _: trained(Model(shared, ROW, 0, "float64")), range(8))]
    np.testing.assert_equal(results, [trained(model)] * 8)


def test_the_kernels_threads_change_no_result_but_for_rounding(model):
    def results(threads):
        passes = Passes(model._state, threads)
        outputs = passes.forward([np.tile(X, (99, 1, 1, 1))], key=0)
        return *outputs, *passes.backward([np.tile(DY, (99, 1))]), passes.gradient

    for got, expected in zip(results(3), results(1), strict=True):
        assert_close(got, expected, "float64")


def test_regularized_gradients():
    options = {"weight_regularizer": optim.L1L2(0.5, 0.25), "weight_grad_scale": 3}
    layer = nn.ConvTranspose2d(2, 2, 2, **options, bias_grad_scale=0)
    model = Model(layer, ROW, dtype="float64")
    model.backward(model.forward(X))
    w, plain = model.state_dict()["weight"], model.gradients()
    got = model.gradients(regularized=True)
    assert_close(got["weight"], 3 * (plain["weight"] + 0.5 * np.sign(w) + 0.25 * w), "float64")
    assert plain["bias"].all()
    assert not got["bias"].any()


def _frozen_body(nn):
    layers = small(nn)
    layers.body.requires_grad_(False).eval() if nn is torch.nn else layers.body.freeze()
    return layers


def test_a_frozen_module_has_no_gradients_and_keeps_its_statistics():
    Expected(Case(_frozen_body, ROW)).check("float64")


def test_freezing_a_model_is_freezing_its_module_and_can_be_undone(model):
    model.freeze("body")
    np.testing.assert_equal(trained(model), trained(Model(_frozen_body(nn), ROW, 0, "float64")))
    model.freeze(frozen=False)
    np.testing.assert_equal(trained(model), trained(Model(small(), ROW, 0, "float64")))
    model.freeze("body.0.weight", "head")
    assert list(trained(model)[2]) == ["body.0.bias", "body.1.weight", "body.1.bias"]
    model.freeze()
    assert trained(model)[2] == {}


def test_frozen_layers_and_the_first_layer_skip_their_kernels(model):
    def kernels():
        plan = Passes(model._state).runner.differentiation([X.shape], track_inputs=False)
        return {call.layer.split()[0] for call in plan.backward_calls}

    assert "body.0" in kernels()
    model.freeze("body")
    assert kernels() == {"head"}


def test_one_value_a_channel_is_normalised_as_in_inference():
    model = Model(nn.BatchNorm1d(3), (3,))
    model.forward(DY)
    before = model.state_dict()
    np.testing.assert_array_equal(model.forward(DY[:1]), model.predict(DY[:1]))
    np.testing.assert_equal(model.state_dict(), before)


def test_reset_starts_again_from_a_seed(model):
    trained(model)
    model.reset(7)
    fresh = Model(small(), ROW, seed=7, dtype="float64")
    np.testing.assert_equal(model.state_dict(), fresh.state_dict())
    np.testing.assert_equal(trained(model), trained(fresh))
    single, other = (Model(small(), ROW, seed).state_dict()["head.weight"] for seed in (7, 8))
    np.testing.assert_array_equal(single, model.state_dict()["head.weight"])
    assert (single != other).all()


def test_release_frees_the_scratch_and_nothing_else(model):
    gradients, y = trained(model)[2], model.predict(X)
    model.release()
    assert model._passes is None
    np.testing.assert_equal((model.gradients(), model.predict(X)), (gradients, y))


def test_a_model_is_copied_and_pickled_with_its_weights(model):
    trained(model)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_summary_and_repr(model):
    model.freeze("head")
    assert model.summary().splitlines() == [
        "layer                 output     parameters  FLOPs",
        "body.0 (Conv2d)       (4, 4, 4)          76  2,304",
        "body.1 (BatchNorm2d)  (4, 4, 4)           8    128",
        "body.2 (ReLU)         (4, 4, 4)           0     64",
        "body.3 (MaxPool2d)    (4, 2, 2)           0     64",
        "network (Network)     (16,)               0      0",
        "head (Linear)         (3,)               51     96",
        "total (84 trainable)                    135  2,656",
    ]
    assert repr(model) == (
        "Model(input_shape=(2, 6, 6), output_shape=(3,), dtype='float64', parameters=135)"
    )


def test_a_layers_name_stays_text_in_a_notebook():
    table = Model(nn.Sequential({"<b>": nn.ReLU()}), (3,)).summary()
    assert "<td>&lt;b&gt; (ReLU)</td>" in table._repr_html_()


def test_profile_times_each_layer_both_ways(model):
    *layers, total = model.profile(batch_size=4, repeats=2).rows
    assert {"body.0 (Conv2d)", "head (Linear)"} < {row["layer"] for row in layers}
    for column in "forward ms", "backward ms":
        assert total[column] == pytest.approx(sum(row[column] for row in layers))
        assert layers[0][column] > 0


def test_pytorchs_state_dict_loads_as_it_is(model):
    peer = small(torch.nn).double().eval()
    model.load_state_dict(peer.state_dict())
    assert_close(model.predict(X), peer(torch.tensor(X)).detach().numpy(), "float64")


def test_bigdls_weight_of_five_axes_loads():
    model = Model(nn.ConvTranspose2d(4, 6, (2, 1), groups=2, bias=False), (4, 1, 1))
    weight = np.arange(24).reshape(2, 2, 3, 2, 1)
    model.load_state_dict({"weight": weight})
    from_third_plane = model.predict(np.eye(4)[2].reshape(4, 1, 1))
    np.testing.assert_array_equal(from_third_plane, [*np.zeros((3, 2, 1)), *weight[1, 0]])


def test_arrays_are_loaded_all_or_none(model):
    before = model.state_dict()
    arrays = {name: each + 1 for name, each in before.items()}
    del arrays["body.0.bias"]
    arrays |= {"head.weight": np.ones((16, 3)), "tail": 1}
    faults = (
        "missing body.0.bias; unexpected tail; head.weight: expected shape (3, 16), got (16, 3)"
    )
    with pytest.raises(ValueError, match=re.escape(faults)):
        model.load_state_dict(arrays)
    np.testing.assert_equal(model.state_dict(), before)
    model.load_state_dict({"head.bias": [1, 2, 3], "tail": 1}, strict=False)
    np.testing.assert_equal(model.state_dict(), before | {"head.bias": np.array([1, 2, 3])})


MISTAKES = {
    "network: expected a sparkdl.nn.Module": lambda _: Model(small(torch.nn), ROW),
    "input_shape: expected an integer, got None": lambda _: Model(small(), (None, *ROW)),
    "input_shape: expected an integer of at least 1, got 0": lambda _: Model(small(), (0,)),
    "dtype: expected one of 'float32', 'float64'": lambda _: Model(small(), ROW, dtype="float16"),
    "dtype: expected one of": lambda _: Model(small(), ROW, dtype=X),
    "seed: expected an integer of at least 0, got -1": lambda m: m.reset(-1),
    "expected 1 inputs, got 2": lambda m: m.predict(X, X),
    "input 0: expected a batch of rows of shape (2, 6, 6)": lambda m: m.predict(DY),
    "input 0: expected an array of numbers, got one of <U1": lambda m: m.predict("x"),
    "input 0: expected no empty axis": lambda m: m.forward(X[:0]),
    "body.0 (Conv2d): expected 2 input channels, got 1": lambda m: m.forward(X[:, :1]),
    "head (Linear): expected 16 input features, got 8": lambda m: m.predict(X[..., :4]),
    "backward needs a call of forward before it": lambda m: m.backward(DY),
    "grad_output: expected shape (5, 3), got (3,)": lambda m: m.backward(m.forward(X)[0]),
    "got 'head.wieght'; did you mean 'head.weight'?": lambda m: m.freeze("head.wieght"),
    "expected the path of a layer with parameters, got 'bod'": lambda m: m.freeze("bod"),
    "class_names: expected a list of distinct": lambda m: setattr(m, "class_names", ["a", "a"]),
    "arrays: expected a mapping": lambda m: m.load_state_dict([X]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused_and_leaves_the_model_usable(model, message):
    expected = trained(copy.deepcopy(model))
    with pytest.raises(ValueError, match=re.escape(message)):
        MISTAKES[message](model)
    np.testing.assert_equal(trained(model), expected)


def test_a_member_named_frozen_does_not_freeze_its_parent():
    class Net(nn.Module):
        def __init__(self):
            self.frozen, self.head = nn.Linear(2, 2).freeze(), nn.Linear(2, 1)

        def forward(self, x):
            return self.head(self.frozen(x))

    model = Model(Net(), (2,))
    model.backward(model.forward(np.ones((1, 2), np.float32)))
    assert set(model.gradients()) == {"head.weight", "head.bias"}
    with pytest.raises(ValueError, match="a member named `frozen`"):
        Net().freeze()
