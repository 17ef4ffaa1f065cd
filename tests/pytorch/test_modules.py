"""What a module has besides its operators: names, flags, statistics, modes and hooks."""

import collections
import copy
import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import sparkdl
from sparkdl import optim
from sparkdl.model.model import state_of
from tests.pytorch.comparison import arrays, assert_close, assert_equal, prepared
from tests.pytorch.custom import Custom, rows


def imported_alike(build, draw=rows):
    module = prepared(build)
    model = sparkdl.from_torch(module, draw(1))
    for count in 2, 5, 3:
        assert_equal(model, module, draw(count))
    return model, module


def test_names_ties_flags_and_buffers():
    def forward(m, x):
        return (
            m.tied(m.again(m.linear(x))) * m.scale + m._shift + m.plain + m.steps[m.order] * m.keep
        )

    def build():
        buffers = {"scale": torch.rand(4), "_shift": torch.rand(4), "steps": torch.arange(4)}
        buffers |= {"order": torch.tensor([2, 0, 3, 1]), "keep": torch.rand(4) < 0.6}
        module = Custom(forward, buffers, tied=nn.Linear(4, 4), unused=nn.Linear(2, 2))
        module.again, module.tied.weight = module.linear, module.linear.weight
        module.tied.bias.requires_grad, module.plain = False, torch.rand(4)
        return module

    model, module = imported_alike(build)
    assert "tied.bias" not in model.gradients()
    module.load_state_dict({name: x.roll(1, 0) for name, x in module.state_dict().items()})
    model.load_state_dict(module.state_dict())
    assert_equal(model, module, rows())


def test_gradients_stop_where_they_do_in_pytorch():
    @torch.no_grad()
    def teacher(m, x):
        y = F.relu(m.other(x), inplace=True)
        y += x
        with torch.enable_grad():
            z = y * m.linear.bias
        return y[:, 1:], z

    def forward(m, x):
        y = m.linear(x)
        with torch.inference_mode():
            inferred = y.exp()
        with torch.no_grad():
            y = y.contiguous()
        straight_through = y + (y.round() - y).detach()
        return y * y.data, y + inferred, straight_through, *teacher(m, y)

    imported_alike(lambda: Custom(forward, other=nn.Linear(4, 4)))


@pytest.mark.full
def test_weights_that_are_reached_in_other_ways():
    def build():
        module = Custom(lambda m, x: m.closure(x) * m.listed[0] + m.layers[0](x) + m.seen["y"])
        module.listed, module.layers = [module.linear.bias], [module.linear]
        module.closure, module.seen = lambda x: module.linear(x) * (1 + module.training), {}
        module.linear.register_forward_pre_hook(lambda _, given: given[0] * 2)
        module.linear.register_forward_hook(lambda _, x, y: module.seen.update(y=y.sin()))
        return module

    imported_alike(build)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
def test_weights_that_are_computed():
    def build():
        layers = [nn.Linear(4, 4) for _ in range(3)]
        nn.utils.weight_norm(layers[0])
        parametrizations.weight_norm(layers[1], dim=None)
        prune.random_unstructured(layers[2], "weight", 0.5)
        body = nn.Sequential(*layers)
        return Custom(lambda m, x: checkpoint(m.body, x, use_reentrant=False), body=body)

    imported_alike(build)


class Frozen(nn.BatchNorm1d):
    def train(self, mode=True):
        self.weight.requires_grad = False
        return super().train(False)


def test_batch_norms():
    def forward(m, x):
        for norm in m.norms:
            x = norm(m.linear(x)).tanh()
        with torch.no_grad():
            x = x + m.teacher(x)
        bare = m.bare.running_mean, m.bare.running_var
        return m.linear(x) + F.batch_norm(x, *bare, training=m.training)

    def build():
        shared, cumulative = nn.BatchNorm1d(4, momentum=0.3), nn.BatchNorm1d(4, momentum=None)
        cumulative.num_batches_tracked += 4
        others = nn.BatchNorm1d(4, affine=False), nn.BatchNorm1d(4, track_running_stats=False)
        norms = nn.ModuleList([shared, cumulative, Frozen(4), *others, shared, cumulative])
        return Custom(forward, norms=norms, bare=nn.BatchNorm1d(4), teacher=nn.BatchNorm1d(4))

    model, _ = imported_alike(build, lambda count: rows(count + 4))
    assert model.state_dict()["norms.1.num_batches_tracked"] == 4 + 2 * 3


@pytest.mark.full
def test_a_batch_norm_that_train_would_wake_is_warned_of():
    module = nn.Sequential(Frozen(4).eval(), nn.BatchNorm1d(4), nn.BatchNorm1d(4).eval()).double()
    with pytest.warns(UserWarning, match=r"batch norm 2: eval\(\) is not kept.*freeze\('2'\)"):
        model = sparkdl.from_torch(module, rows())
    model.freeze("2")
    (x,) = rows(5)
    assert_close(model.forward(x.numpy()), module(x), "output", 1e-9)


@pytest.mark.full
def test_the_inverse_of_a_constant_is_computed_once():
    matrix = torch.eye(4).double() + 0.1
    imported_alike(lambda: Custom(lambda m, x: m.linear(x) @ matrix.inverse()))


def test_tables_stay_sparse_through_fit():
    def forward(m, ids):
        mixed = m.mixed(ids) + F.embedding(ids, m.mixed.weight)
        tied = m.tied(ids) + m.tied.weight.sum()
        return (m.sparse(ids) + m.dense(ids) + mixed + tied).sum(1) + m.bag(ids)

    tables = {
        x: nn.Embedding(6, 2, 0, sparse=x != "dense") for x in ("sparse", "dense", "mixed", "tied")
    }
    module = Custom(forward, bag=nn.EmbeddingBag(6, 2, sparse=True, padding_idx=0), **tables)
    ids = np.arange(16).reshape(8, 2) % 4
    model = sparkdl.from_torch(module, ids)
    before = model.state_dict()
    sparkdl.fit(model, (ids, np.ones((8, 2))), "mse", optim.AdamW(0.1, weight_decay=0.5), 4, 2)
    sparse = {x.name for x in state_of(model).graph.parameters if x.sparse}
    assert sparse == {"sparse.weight", "bag.weight"}
    for name in *tables, "bag":
        moved = (model.state_dict()[f"{name}.weight"] != before[f"{name}.weight"]).any(1)
        assert moved[1:].tolist() == [True] * 3 + [name not in ("sparse", "bag")] * 2, name
    assert not model.state_dict()["sparse.weight"][0].any()


@pytest.mark.full
def test_dropout_of_every_kind():
    def forward(m, x):
        ones = torch.ones_like(x)[:, :1].expand(-1, 8)
        channels = ones[..., None, None, None].expand(-1, -1, 2, 2, 2).clone()
        steps = ones[..., None]
        attended = F.scaled_dot_product_attention(*[steps[:, :1]] * 3, dropout_p=0.3 * m.training)
        return (
            *(layer(ones.clone()) for layer in m.plain),
            m.channels[0](channels[..., 0, 0]),
            m.channels[1](channels[..., 0]),
            m.channels[2](channels),
            m.channels[3](channels),
            attended,
            m.attention(*[steps[:, :1]] * 3)[1],
            m.gru(steps[:, :1])[0],
            m.plain[0](ones) - m.plain[0](ones),
            F.dropout(ones, 0.4, training=True),
        )

    torch.manual_seed(0)
    plain = nn.Dropout(0.3), nn.Dropout(0.6, True), nn.Dropout(1.0), nn.AlphaDropout(0.2)
    channels = nn.Dropout1d(0.2), nn.Dropout2d(0.3), nn.Dropout3d(0.4), nn.FeatureAlphaDropout(0.3)
    module = Custom(
        forward,
        plain=nn.ModuleList(plain),
        channels=nn.ModuleList(channels),
        attention=nn.MultiheadAttention(1, 1, 0.25, batch_first=True),
        gru=nn.GRU(1, 1, 2, batch_first=True, dropout=0.3),
    ).double()
    model, (x,) = sparkdl.from_torch(module, rows()), rows(8000)

    def shares(y):
        """How often each pattern of a row's first channel comes up."""
        first = np.array(y[:, 0].tolist()).reshape(len(y), -1).round(9)
        return {key: n / len(y) for key, n in collections.Counter(map(tuple, first)).items()}

    for training, run in (True, model.forward), (False, model.predict):
        pairs = zip(run(x.numpy()), module.train(training)(x), strict=True)
        for i, (ours, theirs) in enumerate(pairs):
            assert shares(ours) == pytest.approx(shares(theirs), abs=0.035), (training, i)
    assert not np.array_equal(*(model.predict(x.numpy())[-1] for _ in range(2)))


@dataclasses.dataclass
class Result:
    loss: object
    scores: object
    more: object


def test_examples_and_outputs_of_every_kind():
    def forward(m, pair, mask, scale=1, *, named, absent=None):
        y = m.linear(pair[0] * pair[1]).masked_fill(~mask, 0) * scale
        return Result(None, y, {"b": (named["pixels"] + 200) / 2, "a": [None, y > 0, y.argmax(1)]})

    module, mask = Custom(forward), np.array([[True, False, True, True]] * 2)
    x, pixels = np.ones((2, 4), np.float32), np.full((2, 3), 100, np.uint8)
    example = {
        "mask": mask,
        "scale": 3,
        "pair": (x, x),
        "named": {"pixels": pixels},
        "absent": None,
    }
    model = sparkdl.from_torch(module, example)
    assert (model.dtype, model.input_shape) == ("float32", [(4,), (4,), (4,), (3,)])
    y = module.linear(torch.tensor(2 * x)).masked_fill(~torch.tensor(mask), 0) * 3
    expected = y, torch.full((2, 3), 22.0), y > 0, y.argmax(1)
    for got, wanted in zip(model.predict(mask, x, 2 * x, pixels), expected, strict=True):
        assert_close(got, wanted, "output", 1e-6)


@pytest.mark.full
def test_a_tuple_of_one_stays_a_tuple_and_numpy_takes_the_modules_precision():
    model = sparkdl.from_torch(
        Custom(lambda m, x, k: (m.linear(x.view(len(x), -1)) * k,)), (np.ones((1, 4)), 2)
    )
    assert (model.dtype, model.output_shape) == ("float32", [(4,)])


@pytest.mark.parametrize("fails", [False, True])
def test_the_module_is_left_as_it_was(fails):
    def forward(m, x):
        x += 1
        m.kept = y = m.body(x)
        m.log.append(y)
        if fails:
            m.total += m.linear.bias
            m.linear.weight.data *= 2
        return y.lgamma() if fails else y

    body = nn.Sequential(nn.BatchNorm1d(4, momentum=None), nn.Dropout().eval(), Frozen(4))
    module, (x,) = Custom(forward, {"total": torch.zeros(4)}, body=body, log=[]).double(), rows()
    module.linear.bias.grad = torch.ones_like(module.linear.bias)

    def everything():
        tensors = [*module.state_dict(keep_vars=True).values(), x, module.linear.bias.grad]
        return (
            [(id(x), x.data_ptr(), x.tolist(), x.requires_grad, x.grad is None) for x in tensors],
            [{key: repr(each) for key, each in vars(m).items()} for m in module.modules()],
            (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
            (torch.is_grad_enabled(), torch.is_anomaly_enabled(), "len" in globals()),
        )

    with torch.no_grad():
        before = everything()
        if fails:
            with pytest.raises(ValueError, match="lgamma"):
                sparkdl.from_torch(module, x)
        else:
            assert "body.0.weight" in sparkdl.from_torch(module, x).gradients()
        assert everything() == before


def layers(nn):
    body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(inplace=True))
    return nn.Sequential(body, nn.Linear(6, 2))


@pytest.mark.full
def test_threads_import_one_module_at_once():
    module, (x,) = prepared(lambda: layers(nn)), rows()
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(sparkdl.from_torch, [module] * 3, [x] * 3))
    for model in models:
        assert_close(model.predict(x.numpy()), module.eval()(x), "output", 1e-12)


@pytest.fixture(scope="module")
def pair():
    module = prepared(lambda: layers(nn))
    return sparkdl.from_torch(module, rows()), module


def test_fit_with_groups_and_back_equals_training_in_pytorch(pair):
    model, module = copy.deepcopy(pair)
    peer, (x,), y = copy.deepcopy(module), rows(8), torch.arange(8) % 2
    groups = [optim.Group("0.*", lr_scale=0.1)]
    sparkdl.fit(model, (x.numpy(), y.numpy()), optimizer=optim.SGD(0.5, groups=groups), epochs=3)
    groups = [{"params": peer[0].parameters(), "lr": 0.05}, {"params": peer[1].parameters()}]
    optimizer = torch.optim.SGD(groups, 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(peer(x), y).backward()
        optimizer.step()
    held = [*module.parameters()]
    assert sparkdl.to_torch(model, module) is module
    assert all(a is b for a, b in zip(held, module.parameters(), strict=True))
    torch.testing.assert_close(module.state_dict(), peer.state_dict(), rtol=0, atol=1e-9)


def test_extract(pair):
    (model, module), (x,) = pair, rows()
    for path, part in ("0", module[0]), ("0.0", module[0][0]), ("0.1", module[0][:2]):
        assert_close(model.extract(path).predict(x.numpy()), part.eval()(x), path, 1e-12)


def test_onnx(pair, tmp_path):
    (model, module), (x,) = pair, rows(5)
    sparkdl.to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (y,) = session.run(None, {session.get_inputs()[0].name: x.float().numpy()})
    assert_close(y, module.eval()(x), "output", 1e-5)


def test_a_native_model_goes_to_pytorch():
    model, batch = sparkdl.Model(layers(sparkdl.nn), (4,)), rows(8)
    sparkdl.fit(model, (*arrays(batch), np.arange(8) % 2))
    module = sparkdl.to_torch(model, layers(nn)).eval()
    assert_close(model.predict(*arrays(batch)), module(batch[0].float()), "output", 1e-5)


def test_a_module_that_does_not_fit_is_not_touched(pair):
    module = layers(nn)
    module[0][1], module[1] = nn.Identity(), nn.Linear(6, 3)
    before = copy.deepcopy(module.append(nn.PReLU()).state_dict())
    faults = r"model has no 2.weight; the module has no 0.1.weight.* 1.weight is \(3, 6\) there"
    with pytest.raises(ValueError, match=faults):
        sparkdl.to_torch(pair[0], module)
    torch.testing.assert_close(module.state_dict(), before)
    with pytest.raises((TypeError, ValueError), match=r"model: expected a sparkdl\.Model"):
        sparkdl.to_torch(module, pair[0])


def test_a_module_that_ties_what_the_model_does_not_is_refused():
    model = sparkdl.Model(sparkdl.nn.Sequential(*(sparkdl.nn.Linear(4, 4) for _ in "ab")), (4,))
    with pytest.raises(ValueError, match=r"ties 1.weight to 0.weight"):
        sparkdl.to_torch(model, nn.Sequential(*[nn.Linear(4, 4)] * 2))
