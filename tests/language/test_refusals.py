"""What `forward` cannot do is refused while it is traced, with the reason."""

import re

import numpy as np
import pytest

from sparkdl import Model, nn, ops
from tests.nn.case import network

ROW = (4, 4)

ROWS_MEET = [
    lambda x: x - x.mean(0),
    lambda x: x / x.max(),
    lambda x: x * x.norm(),
    lambda x: x * x.prod(),
    lambda x: x * x.argmax(),
    lambda x: x.softmax(0),
    lambda x: x.cumsum(0),
    lambda x: x.sort(0).values,
    lambda x: x.flip(0),
    lambda x: x.roll(1, 0),
    lambda x: x.roll(1),
    lambda x: x - x[0],
    lambda x: x - x[:1],
    lambda x: x[x[:, 0, 0].long()],
    lambda x: x.gather(0, x.long()),
    lambda x: x[:, 0].tril(),
    lambda x: x[:, 0] @ x[:, 0].T,
    lambda x: x[:, 0] @ (x[:, 0].T @ x[:, 0]),
    lambda x: (x[:, None] - x[None]).sum(1),
    lambda x: ops.einsum("bij,cij->bc", x, x),
    lambda x: ops.einsum("bij,bik->jk", x, x) + x,
    lambda x: x.flatten(0, 1).softmax(0).view_as(x),
    lambda x: x.transpose(0, 1).reshape(x.shape),
    lambda x: x.repeat(2, 1, 1).view(x.size(0), -1),
    lambda x: (x.repeat(2, 1, 1) + x.repeat_interleave(2, 0)).view(x.size(0), -1),
    lambda x: x + ops.arange(x.size(0))[:, None, None],
    lambda x: x + ops.arange(x.size(0)).float()[:, None, None],
    lambda x: x + ops.arange(x.size(0), dtype=ops.float)[:, None, None],
    lambda x: x + ops.ones(x.size(0)).cumsum(0)[:, None, None],
    lambda x: x * ops.eye(x.size(0)).sum(1)[:, None, None],
    lambda x: x * x.size(0),
    lambda x: x * len(x),
    lambda x: x.clone().__setitem__(0, 1),
    lambda x: x.clone().__setitem__(slice(1, None), 1),
]


@pytest.mark.parametrize("forward", ROWS_MEET)
def test_rows_that_meet(forward):
    with pytest.raises(ValueError, match=r"^network \(Network\): .*(batch|rows)"):
        Model(network(nn, forward), ROW)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x.reshape(x.size(0) * 4, 4).softmax(1).view(x.shape),
        lambda x: x.reshape(-1, 2, 2).flatten(1).softmax(1).view(-1, 4, 4),
        lambda x: x.transpose(0, 1).flatten(0, 1).softmax(1).view(4, -1, 4).transpose(0, 1),
        lambda x: x.permute(2, 0, 1).flatten(1).softmax(0).view(4, -1, 4).permute(1, 2, 0),
        lambda x: x.repeat(2, 1, 1).softmax(2).view(2, -1, 4, 4).mean(0),
    ],
)
def test_folding_into_the_batch_and_out_again_is_allowed(forward):
    x = np.random.default_rng(0).normal(size=(5, *ROW))
    expected = np.exp(x) / np.exp(x).sum(2, keepdims=True)
    np.testing.assert_allclose(Model(network(nn, forward), ROW).predict(x), expected, 1e-5)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: x.digamma(), "a tensor has no 'digamma', which {} asks for"),
        (lambda x: ops.fft.rfft(x), "sparkdl.ops has no 'fft', which {} asks for"),
        (lambda x: x.unsqeeze(1), "which {} asks for; did you mean 'unsqueeze'?"),
        (lambda x: x.sum(1, out=x), "sum: got an unexpected keyword argument 'out', which {}"),
        (lambda x: ops.where(x > 0), "where: missing a required argument: 'input', which {}"),
        (lambda x: x[:, 0].add_(1), "a view, or a tensor that has one, in place, which {}"),
        (lambda x: (x.mT, x.relu_()), "a view, or a tensor that has one, in place, which {}"),
        (lambda x: x.diagonal(0, 1, 2).zero_(), "has one, in place, which {}"),
        (lambda x: x.long().div_(2), "dtype=int64) into Tensor(shape=(batch, 4, 4)) in place"),
        (lambda x: x.__setitem__(x > 0, x), "or one value to a mask, which {}"),
    ],
)
def test_what_we_lack_is_named_with_the_users_line(forward, message):
    place = f"{__file__}:{forward.__code__.co_firstlineno}"
    with pytest.raises(ValueError, match=re.escape(message.format(place))):
        Model(network(nn, forward), ROW)


def test_a_missing_name_is_an_attribute_error_too():
    assert not hasattr(ops, "digamma")
    assert not hasattr(ops.ones(2), "digamma")


@pytest.mark.parametrize("held", [nn.Parameter(ROW), ops.ones(ROW)])
def test_what_a_module_holds_cannot_be_changed_in_place(held):
    with pytest.raises(ValueError, match="cannot change a tensor that the module holds"):
        Model(network(nn, lambda x, held: x + held.add_(1), held=held), ROW)


MISTAKES = {
    "got a mask, which would make the shape depend on the values": lambda x: x[x > 0],
    "expected indices that are integers, got floats": lambda x: x.gather(1, x.sigmoid()),
    "whole numbers up to 2**24, got 0.5": lambda x: x[:, [0.5]],
    "exponent: expected no negative power of an integer": lambda x: x.long() ** -1,
    "expected min or max, got neither": lambda x: x.clamp(),
    "k: expected an integer of at most 4, got 5": lambda x: x.topk(5),
    "sizes that add up to 4, got [1, 2]": lambda x: x.split([1, 2], 1),
    "expected 'bi' to name the axes of (batch, 4, 4)": lambda x: ops.einsum("bi->b", x),
    "dtype: expected one of": lambda x: x.to("float16"),
    "on axis 1 alone, got (batch, 4, 1)": lambda x: x.scatter(1, x[..., :1].long(), 1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Model(network(nn, MISTAKES[message]), ROW)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x, i: x.gather(1, i), "expected indices from -3 to 2, got 3"),
        (lambda x, i: ops.arange(3)[i], "expected indices from -3 to 2, got 3"),
        (lambda x, i: x.scatter(1, i, 1), "from 0 to 2, got 3"),
        (lambda x, i: x.long() // i.long(), "expected an integer divisor other than 0"),
    ],
)
def test_a_bad_integer_is_refused_when_it_arrives(forward, message):
    model = Model(network(nn, forward), [(3,), (3,)])
    with pytest.raises(ValueError, match=f"^network .*{message}"):
        model.predict([1, 2, 3], [0, 1, 3])
