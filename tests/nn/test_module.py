"""What a module does before it is part of a model."""

import copy

import numpy as np
import pytest

from sparkdl import Model, load, nn, ops, optim
from tests.nn.case import network
from tests.nn.cases.registration import Wave


def test_repr_shows_what_is_not_default():
    head = nn.Linear(None, 2, weight_regularizer=optim.L1L2(l2=0.5), bias_init=nn.init.ones())
    body = nn.Sequential(nn.Conv2d(1, 8, 3, padding="same", bias=False), nn.ReLU()).freeze()
    assert repr(nn.Sequential({"body": body, "head": head})) == (
        "Sequential(\n"
        "  (body): Sequential(\n"
        "    (0): Conv2d(1, 8, (3, 3), padding='same', bias=False)\n"
        "    (1): ReLU()\n"
        "  ).freeze()\n"
        "  (head): Linear(None, 2, weight_regularizer=L1L2(l1=0.0, l2=0.5), "
        "bias_init=constant(1.0))\n"
        ")"
    )


def test_modules_are_equal_when_configured_alike():
    def variety():
        return [
            nn.Conv2d(2, 2, 3),
            nn.Conv2d(2, 2, (3, 1)),
            nn.Conv2d(2, 2, 3).freeze(),
            nn.Conv2d(2, 2, 3, weight_grad_scale=2),
            nn.Conv2d(2, 2, 3, weight_init=nn.init.zeros()),
            nn.ConvTranspose2d(2, 2, 3),
            nn.TableOperation("add"),
            nn.TableOperation(nn.CMulTableExpand()),
            nn.Sequential(nn.ReLU(), nn.Tanh()),
            nn.Sequential(nn.Tanh(), nn.ReLU()),
            nn.Sequential({"1": nn.Tanh(), "0": nn.ReLU()}),
            Wave(1),
            Wave(2),
        ]

    layers = variety()
    np.testing.assert_array_equal([[a == b for a in layers] for b in variety()], np.eye(13))
    assert len({*layers, *copy.deepcopy(layers)}) == 13
    assert nn.AvgPool2d(2) == nn.AvgPool2d((2, 2), 2)


def test_equal_layers_share_no_weights():
    state = Model(nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), (3,)).state_dict()
    assert not np.array_equal(state["0.weight"], state["1.weight"])


def test_a_sequential_is_a_list():
    layers = nn.Sequential(nn.ReLU()).append(nn.Tanh()).extend([nn.Linear(2, 2)])
    layers[0] = nn.SiLU()
    assert (len(layers), layers[-2], layers[:2]) == (3, nn.Tanh(), nn.Sequential(*list(layers)[:2]))
    assert list(Model(layers[2:], (2,)).state_dict()) == ["2.weight", "2.bias"]


def test_a_module_dict_is_a_dict():
    layers = nn.ModuleDict([("b", nn.ReLU()), ("a", nn.Tanh())])
    layers["b"] = nn.SiLU()
    assert (len(layers), list(layers), "a" in layers, "c" in layers) == (2, ["b", "a"], True, False)
    assert dict(layers) == dict(layers.items()) == {"a": layers.a, "b": nn.SiLU()}
    assert nn.ModuleDict(layers) == copy.deepcopy(layers) == layers


class Positions(nn.Module):
    def __init__(self, length=3):
        super().__init__()
        self.register_buffer("scale", ops.arange(length) * 0.5)
        self.register_buffer("order", np.arange(length)[::-1])
        self.register_buffer("shown", ops.arange(length) > 0)
        self.register_buffer("shift", ops.ones(length), persistent=False)

    def forward(self, x):
        return ops.where(self.shown, x[:, self.order] * self.scale, self.shift)


def test_buffers_are_state_that_does_not_train(tmp_path):
    model = Model(Positions(), (3,))
    np.testing.assert_array_equal(model.forward([4, 6, 8]), [1, 3, 4])
    model.backward(np.ones(3))
    assert (list(model.state_dict()), model.gradients()) == (["scale", "order", "shown"], {})
    model.load_state_dict({"scale": [1, 1, 2], "order": [0, 1, 2], "shown": [True, False, True]})
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict([4, 6, 8]), [4, 1, 16])


def test_forward_cannot_replace_a_buffer():
    class Counting(Positions):
        def forward(self, x):
            self.scale = self.scale.to(x.device)
            self.order += 1
            return x

    module = Counting()
    with pytest.raises(ValueError, match=r"the buffer 'order' in forward, which .*test_module.py"):
        Model(module, (3,))
    assert module == Counting()


def test_a_reset_keeps_buffers():
    model = Model(Positions(), (3,))
    model.reset(1)
    np.testing.assert_array_equal(model.predict([4, 6, 8]), [1, 3, 4])


def test_a_module_with_buffers_is_copied_and_compared():
    assert copy.deepcopy(Positions()) == Positions() != Positions(4)
    model = Model(nn.Sequential(first := Positions(), copy.deepcopy(first)), (3,))
    np.testing.assert_array_equal(model.predict([4, 6, 8]), [1, 1.5, 1])


def test_the_modes_must_give_outputs_of_one_shape():
    class Modal(nn.Module):
        def forward(self, x):
            return (x, x) if self.training else x

    with pytest.raises(ValueError, match="expected the same outputs in both modes"):
        Model(Modal(), (3,))


def test_arrays_in_forward_are_constants():
    scale = np.array([1.0, 2.0, 3.0])
    model = Model(network(nn, lambda x: scale * x - [0, 0, 1]), (3,))
    scale[:] = 0
    np.testing.assert_array_equal(model.predict([1, 1, 1]), [1, 2, 2])


@nn.register("tests.faulty")
class Faulty(nn.Function):
    def __init__(self, fault):
        self.fault = fault

    def compute(self, x):
        if self.fault == "writes":
            x += 1
        return x[:, :1] if self.fault == "shape" else x

    def gradients(self, grad_output, x):
        return None if self.fault == "none" else (grad_output, grad_output)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("writes", "read-only"),
        ("shape", r"Faulty.compute: expected a result of shape \(1, 3\), got \(1, 1\)"),
        ("count", "Faulty.gradients: expected 1 gradients, got 2"),
    ],
)
def test_a_faulty_function(fault, message):
    model = Model(Faulty(fault), (3,))
    with pytest.raises(ValueError, match=message):
        model.backward(model.forward(np.ones(3)))


def test_a_gradient_of_none_is_zero():
    model = Model(Faulty("none"), (3,))
    np.testing.assert_array_equal(model.backward(model.forward(np.ones(3))), np.zeros(3))


def test_registration_is_checked():
    class Other(nn.Function):
        pass

    with pytest.raises(ValueError, match=r"expected Other to be marked @nn\.register"):
        Model(Other(), (3,))
    with pytest.raises(ValueError, match="is already registered, for Faulty"):
        nn.register("tests.faulty")(Other)
    with pytest.raises(ValueError, match="a name that no built-in loss has, got 'mse'"):
        nn.register("mse")
    with pytest.raises(ValueError, match="Faulty: expected named arguments that JSON can hold"):
        Faulty(np.ones(2))


def test_a_layers_weight_cannot_be_read():
    tied = network(nn, lambda ids, words: words(ids) @ words.weight.T, words=nn.Embedding(5, 2))
    with pytest.raises(ValueError, match=r"its 'weight', which .*test_module.py.*nn.Parameter"):
        Model(tied, (3,))
