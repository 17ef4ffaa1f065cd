import dataclasses

import numpy as np
import pytest
import torch

from sparkdl import optim
from sparkdl.optim import update
from tests.optim.buffers import DENSE, Buffers, Parameter

STEPS = range(1, 21)
TOLERANCE = {"float32": 5e-6, "float64": 1e-13}
TABLE = Parameter("table", (40, 5), sparse=True)

IN_PYTORCH = [
    optim.SGD(),
    optim.SGD(0.1, 0.9, 0.2, 0.01),
    optim.SGD(0.05, 0.8, nesterov=True),
    optim.Adam(),
    optim.Adam(0.02, (0.8, 0.9), 1e-3, 0.1),
    optim.AdamW(),
    optim.AdamW(0.02, (0.5, 0.99), 1e-4, 0.3),
    optim.RMSprop(),
    optim.RMSprop(0.01, 0.9, 1e-3, 0.1, 0.5),
    optim.Adagrad(),
    optim.Adagrad(0.1, 0.05, 0.1, 0.4, 1e-3),
]
LAYERWISE = [
    optim.LARS(),
    optim.LARS(2.0, 0.5, 0.1, 0.02, 1e-3),
    optim.LAMB(),
    optim.LAMB(0.02, (0.8, 0.9), 1e-3, 0.2),
]


def name_of(optimizer):
    return type(optimizer).__name__


@pytest.fixture(params=TOLERANCE)
def dtype(request):
    return request.param


def tensors_of(buffers):
    return {name: torch.tensor(weight) for name, weight in buffers.weights.items()}


def peer_of(optimizer, tensors):
    arguments = {key: x for key, x in dataclasses.asdict(optimizer).items() if key != "groups"}
    return getattr(torch.optim, name_of(optimizer))(tensors, **arguments)


def assert_weights(buffers, expected):
    tolerance = TOLERANCE[buffers.flat.dtype.name]
    for name, weight in buffers.weights.items():
        np.testing.assert_allclose(weight, expected[name], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("optimizer", IN_PYTORCH, ids=name_of)
def test_follows_pytorch(optimizer, dtype, isa):
    buffers = Buffers(optimizer, dtype=dtype)
    tensors = tensors_of(buffers)
    peer = peer_of(optimizer, tensors.values())
    for step in STEPS:
        for name, gradient in buffers.gradients(step).items():
            tensors[name].grad = torch.tensor(gradient / 4)
        peer.step()
        assert buffers.apply(step, optimizer.lr)
    assert_weights(buffers, tensors)
    assert np.count_nonzero(buffers.flat) == sum(each.size for each in DENSE)


def paper_step(o, w, g, state, t):
    norm = np.linalg.norm
    if isinstance(o, optim.LARS):
        trust = o.trust_coefficient * norm(w) / (norm(g) + o.weight_decay * norm(w) + o.eps) or 1
        state[0] = o.momentum * state[0] + o.lr * trust * (g + o.weight_decay * w)
        return w - state[0]
    b1, b2 = o.betas
    state[:] = b1 * state[0] + (1 - b1) * g, b2 * state[1] + (1 - b2) * g**2
    u = state[0] / (1 - b1**t) / (np.sqrt(state[1] / (1 - b2**t)) + o.eps) + o.weight_decay * w
    return w - o.lr * (norm(w) / norm(u) or 1) * u


@pytest.mark.parametrize("optimizer", LAYERWISE, ids=name_of)
def test_follows_its_paper(optimizer, dtype, isa):
    buffers = Buffers(optimizer, dtype=dtype)
    buffers.weights["bias"][:] = 0
    expected = {name: weight.astype(float) for name, weight in buffers.weights.items()}
    states = {name: [0, 0] for name in expected}
    for step in STEPS:
        for name, gradient in buffers.gradients(step).items():
            mean = gradient.astype(float) / 4
            expected[name] = paper_step(optimizer, expected[name], mean, states[name], step)
        assert buffers.apply(step, optimizer.lr)
    assert_weights(buffers, expected)


@pytest.mark.parametrize("clips", [(None, None), (20, None), (1e6, None), (None, 0.5), (20, 0.2)])
def test_regularizes_scales_and_clips_in_that_order(clips, dtype, isa):
    parameters = [
        Parameter("a", (67, 71), l1=0.1, l2=0.2, scale=0.5),
        Parameter("b", (19,), l2=0.3),
        Parameter("c", (5,), l2=0.3),
        Parameter("frozen", (3,), frozen=True),
        Parameter("d", (7,), l2=0.3),
        dataclasses.replace(TABLE, l1=0.2, l2=0.1, scale=2.0),
        Parameter("e", (3,), scale=0.0),
        Parameter("f", (33,)),
    ]
    optimizer = optim.SGD(0.01)
    buffers = Buffers(optimizer, parameters, dtype, clip_norm=clips[0], clip_value=clips[1])
    buffers.weights["a"][0] = 0
    tensors = tensors_of(buffers)
    peer = peer_of(optimizer, tensors.values())
    for step in range(1, 6):
        for each, gradient in zip(buffers.trainable, buffers.gradients(step).values(), strict=True):
            rows, gradient = gradient if each.sparse else (slice(None), gradient)
            tensor = tensors[each.name]
            penalty = each.l1 * tensor[rows].sign() + each.l2 * tensor[rows]
            tensor.grad = torch.zeros_like(tensor)
            tensor.grad[rows] = each.scale * (torch.tensor(gradient) / 4 + penalty)
        if clips[0]:
            torch.nn.utils.clip_grad_norm_(tensors.values(), clips[0])
        if clips[1]:
            torch.nn.utils.clip_grad_value_(tensors.values(), clips[1])
        # Equal clipped steps would bring a weight back to zero, where rounding picks its sign.
        lr = peer.param_groups[0]["lr"] = 0.01 * 0.9**step
        peer.step()
        assert buffers.apply(step, lr)
    assert_weights(buffers, tensors)


@pytest.mark.parametrize(
    "optimizer",
    [
        optim.SGD(0.1),
        optim.Adam(0.02, eps=0.01),
        optim.AdamW(0.02, eps=0.01, weight_decay=0),
        optim.Adagrad(0.1, 0.05, initial_accumulator_value=0.4),
    ],
    ids=name_of,
)
def test_a_sparse_table_follows_pytorch(optimizer, dtype, isa):
    buffers = Buffers(optimizer, [DENSE[1], TABLE, DENSE[2]], dtype)
    tensors = tensors_of(buffers)
    peers = [peer_of(optimizer, [tensors["bias"], tensors["gain"]])]
    if isinstance(optimizer, optim.Adam):
        peers.append(torch.optim.SparseAdam([tensors["table"]], optimizer.lr, eps=optimizer.eps))
    else:
        peers.append(peer_of(optimizer, [tensors["table"]]))
    with torch.sparse.check_sparse_tensor_invariants():
        for step in STEPS:
            gradients = buffers.gradients(step)
            rows, values = gradients.pop("table")
            tensors["table"].grad = torch.sparse_coo_tensor(rows[None], values / 4, TABLE.shape)
            for name, gradient in gradients.items():
                tensors[name].grad = torch.tensor(gradient / 4)
            for peer in peers:
                peer.step()
            assert buffers.apply(step, optimizer.lr)
    assert_weights(buffers, tensors)


@pytest.mark.parametrize("optimizer", IN_PYTORCH + LAYERWISE, ids=name_of)
def test_untouched_rows_keep_their_weights_and_state(optimizer):
    buffers = Buffers(optimizer, [dataclasses.replace(TABLE, l2=0.1)])
    buffers.apply(1, 0.1, {"table": (np.arange(40), np.ones((40, 5)))})
    arrays = [buffers.weights["table"], *buffers.updater.state().values()]
    before = [array.copy() for array in arrays]
    values = np.full((2, 5), 3.0)
    buffers.apply(2, 0.1, {"table": (np.array([3, 39]), values)})
    for array, earlier in zip(arrays, before, strict=True):
        assert np.flatnonzero((array != earlier).reshape(40, 5).any(axis=1)).tolist() == [3, 39]
    assert (values == 3).all()


@pytest.mark.parametrize("optimizer", IN_PYTORCH + LAYERWISE, ids=name_of)
def test_a_restored_state_gives_the_same_bits_on_more_threads(optimizer, monkeypatch):
    monkeypatch.setattr(update, "WEIGHTS_PER_THREAD", 100)
    whole, resumed = (
        Buffers(optimizer, [*DENSE, TABLE], "float32", clip_norm=30, threads=n) for n in (1, 2)
    )
    for step in range(1, 6):
        whole.apply(step, optimizer.lr)
    resumed.flat[:] = whole.flat
    resumed.updater.restore(whole.updater.state())
    for step in range(6, 10):
        assert whole.apply(step, optimizer.lr)
        assert resumed.apply(step, optimizer.lr)
    assert whole.flat.tobytes() == resumed.flat.tobytes()


def test_a_foreign_state_is_refused_whole():
    updater = Buffers(optim.Adam()).updater
    state = {name: np.ones_like(array) for name, array in updater.state().items()}
    with pytest.raises(ValueError, match=r"missing \['bias.exp_avg'.*unexpected \['bias.sum'"):
        updater.restore(Buffers(optim.Adagrad()).updater.state())
    with pytest.raises(ValueError, match=r"'gain.exp_avg': expected float64 \(1,\), got .*\(2,\)"):
        updater.restore(state | {"gain.exp_avg": np.ones(2)})
    assert not any(array.any() for array in updater.state().values())


@pytest.mark.parametrize("optimizer", IN_PYTORCH + LAYERWISE, ids=name_of)
def test_a_gradient_that_is_not_finite_changes_no_weight(optimizer, isa):
    for options in ({}, {"clip_value": 1.0}, {"clip_norm": 1.0}):
        for name, bad in [("weight", np.inf), ("gain", np.nan), ("table", -np.inf)]:
            buffers = Buffers(optimizer, [*DENSE, TABLE], "float32", **options)
            before, gradients = buffers.flat.copy(), buffers.gradients(1)
            (gradients[name][1] if name == "table" else gradients[name]).flat[-1] = bad
            assert not buffers.apply(1, optimizer.lr, gradients)
            assert (buffers.flat == before).all()


def test_a_step_that_overflows_changes_no_weight():
    buffers = Buffers(optim.SGD(), dtype="float32")
    before = buffers.flat.copy()
    assert not buffers.apply(1, 3e38)
    assert (buffers.flat == before).all()


def test_a_gradient_whose_squares_overflow_is_still_clipped(isa):
    buffers = Buffers(optim.SGD(), [Parameter("w", (4,))], "float32", clip_norm=1)
    expected = buffers.weights["w"] - 0.5
    assert buffers.apply(1, 1.0, {"w": np.full(4, 1e30)})
    assert_weights(buffers, {"w": expected})


def test_a_batch_that_weighs_nothing_leaves_only_the_penalty():
    buffers = Buffers(optim.SGD(), [Parameter("w", (4,), l2=0.5)])
    expected = buffers.weights["w"] * 0.5
    assert buffers.apply(1, 1.0, {"w": np.zeros(4)}, denominator=0)
    assert_weights(buffers, {"w": expected})


def test_nothing_to_train():
    buffers = Buffers(optim.Adam(), [Parameter("w", (4,), frozen=True)], clip_norm=1)
    before = buffers.flat.copy()
    assert buffers.apply(1, 0.1)
    assert (buffers.flat == before).all()
