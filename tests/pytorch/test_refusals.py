"""A comment `# ! text` says that the error must have that cause, at that line, and no others."""

import contextlib
import inspect
import random
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import sparkdl
from tests.pytorch.custom import Custom, rows

CASES = {}


def refused(**members):
    """Each member is a function that makes it."""
    return lambda forward: CASES.setdefault(forward.__name__, (forward, members))


@refused()
def three_kinds(m, given):
    """The branch that hides a cause reads no weights, which a draft export leaves unset."""
    x = m.linear(given).lgamma()  # ! aten.lgamma: an operator that sparkdl lacks
    if x.sum() > 0:  # ! a branch or a shape that depends on values
        x = x + 1
    x = x - x.mean(0)  # ! expected an axis within a row
    if given.max() > 0:  # ! a branch
        x = x.digamma()  # ! aten.digamma
    return x


@refused()
def rows_that_meet(m, x):
    a = (x @ x.T).sum(1, keepdim=True)  # ! they meet
    b = x.flip(0)  # ! batch axis
    c = x[:1]  # ! batch axis
    d = x + torch.arange(len(x))[:, None]  # ! a row's place
    e = x / x.shape[0]  # ! batch size
    f = x.reshape(4, -1).T  # ! keeps the rows
    g = torch.cat([x, x]).view(-1, 8)[:, :4]  # ! keeps the rows
    return a + b + c + d + e + f + g


@refused()
def shapes_from_values(m, x):
    a = x[x > 0]  # ! the shape depend on the values
    b = x * m.linear.bias[0].item()  # ! a number that is read from a tensor
    return b + a.sum()


@refused()
def branches_on_the_batch_size(m, x):
    assert x.shape[0] > 0
    if x.shape[0] > 100_000:  # ! the batch size
        x = x * 2
    if len(x) == 1:  # ! the batch size
        x = x * 2
    if x.shape[0] % 2 == 0:  # ! the batch size
        x = x * 2
    return x.lgamma()  # ! aten.lgamma


@refused()
def loop_on_the_batch_size(m, x):
    parts = [m.linear(x[i]) for i in range(x.shape[0])]  # ! the batch size
    return torch.stack(parts).lgamma()  # ! aten.lgamma


@refused()
def loop_on_the_rows(m, x):
    return torch.stack([m.linear(row) for row in x])  # ! the batch size


@refused()
def fixed_batch_size(m, x):
    return x + torch.ones(3, 4)  # ! the batch size


@refused(buffers=lambda: {"steps": torch.zeros(()), "_mean": torch.zeros(4)})
def changed_buffers(m, x):
    m.steps += 1  # ! steps is changed in forward
    m._mean.add_(m.linear.bias.detach())  # ! _mean is changed in forward
    return x * m.steps + m._mean


@refused(norm=lambda: nn.BatchNorm1d(4))
def statistics_used_after_they_move(m, x):
    y = m.norm(x)
    return y + m.norm.running_mean  # ! running statistics


@refused(norm=lambda: nn.BatchNorm1d(4))
def statistics_that_move_in_inference(m, x):
    mean, variance = m.norm.running_mean, m.norm.running_var
    return F.batch_norm(x, mean, variance, training=True)  # ! in training alone


@refused(norm=lambda: nn.InstanceNorm1d(2, track_running_stats=True))
def instance_norm_with_statistics(m, x):
    return m.norm(x.view(-1, 2, 2))  # ! running_mean


@refused(layer=lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)))
def spectral_norm(m, x):
    return m.layer(x)  # ! is changed in forward


@refused(layer=lambda: nn.utils.spectral_norm(nn.Linear(4, 4)))
def older_spectral_norm(m, x):
    return m.layer(x)  # ! is changed in forward


@refused(table=lambda: nn.Embedding(3, 4, max_norm=1.0))
def embedding_with_max_norm(m, x):
    return m.table((x > 0).long())  # ! table.weight is changed in forward


@refused(lstm=lambda: nn.LSTM(1, 2, batch_first=True))
def padding_to_the_longest_row(m, x):
    lengths = (x > 0).sum(1).clamp(min=1)
    y, _ = m.lstm(nn.utils.rnn.pack_padded_sequence(x[..., None], lengths, True, False))
    return nn.utils.rnn.pad_packed_sequence(y, True)[0].mean(1)  # ! a total_length


@refused()
def inside_of_a_packed_sequence(m, x):
    packed = nn.utils.rnn.pack_padded_sequence(x, (x > 0).sum(1), True, False)
    return packed.data  # ! can go only to an LSTM


@refused()
def reentrant_checkpoint(m, x):
    return checkpoint(m.linear, x, use_reentrant=True)  # ! use_reentrant=False


@refused()
def inverse_of_a_weight(m, x):
    return x @ m.linear.weight.inverse()  # ! an operator that sparkdl lacks


@refused()
def half_precision_inside(m, x):
    y = x.half().double()  # ! torch.float16
    with torch.autocast("cpu"):
        z = x.float() @ m.linear.weight.float()  # ! torch.bfloat16
    return y + z.double()


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.view_as(x))
    backward = staticmethod(lambda _, gradient: -gradient)


reverse = Reversed.apply


@refused()
def own_backward(m, x):
    y = reverse(m.linear(x))  # ! Reversed, an autograd.Function
    y.register_hook(lambda gradient: gradient.clamp(-1, 1))  # ! a hook on gradients
    return y


@refused()
def changes_that_gradients_do_not_see(m, x):
    m.linear.weight.data = m.linear.weight.data.clamp(-0.1, 0.1)  # ! changed in place
    y = m.linear(x)
    with torch.no_grad():
        y[:, :2].clamp_(0, 1)  # ! changed in place
    y.detach().round_()  # ! changed in place
    y.data[:, 0] = 1  # ! changed in place
    y.detach_()  # ! changed in place
    return y


@refused()
def freezing_in_forward(m, x):
    m.linear.weight.requires_grad = False  # ! requires_grad is set in forward
    m.linear.bias.requires_grad_(False)  # ! requires_grad is set in forward
    return m.linear(x)


@refused()
def pythons_random_numbers(m, x):
    if m.training and random.random() < 0.5:  # ! a random number from Python
        x = m.linear(x)
    noise = np.random.rand(4)  # ! a random number from Python or NumPy
    torch.manual_seed(1)  # ! or a seed
    return x + torch.from_numpy(noise)


@refused()
def indices_of_a_pooling(m, x):
    return F.max_pool1d(x[:, None], 2, return_indices=True)[1]  # ! to go unused


@refused()
def example_that_does_not_fit(m, x):
    return m.linear(x[:, :3])  # ! it fails on the example with RuntimeError


def causes_of(module, example=None):
    with pytest.raises(ValueError, match=f"^cannot import {type(module).__name__}:\n") as error:
        sparkdl.from_torch(module, rows() if example is None else example)
    return str(error.value).split("\n  - ")[1:]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.full] * (x != "three_kinds")) for x in CASES]
)
def test_every_cause_is_listed_with_its_line(name):
    torch.manual_seed(0)
    forward, members = CASES[name]
    lines, first = inspect.getsourcelines(forward)
    marks = {f"{__file__}:{i}": x.partition("# ! ")[2].strip() for i, x in enumerate(lines, first)}
    causes = causes_of(Custom(forward, **{key: make() for key, make in members.items()}).double())
    report = "\n".join(causes)
    assert {x.partition(": ")[0] for x in causes} == set(filter(marks.get, marks)), report
    for where, what in marks.items():
        assert not what or any(x.startswith(f"{where}: ") and what in x for x in causes), report


@pytest.mark.full
def test_a_layer_that_has_no_line_of_the_users_is_named():
    (cause,) = causes_of(nn.Sequential(nn.Tanh(), nn.Sequential(nn.Softmax(0))))
    assert re.match(rf"{__file__}:\d+: layer 1.0 \(Softmax\): ", cause)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_one_cause_among_the_others(dtype):
    module = Custom(lambda m, x: m.linear(x).lgamma()).to(dtype)
    half, lacking = causes_of(module, torch.ones(2, 4, dtype=dtype))
    assert re.search(rf"linear.weight: .* got {dtype}; call .float\(\)", half)
    assert "lgamma" in lacking
    assert module.linear.weight.dtype == dtype


@pytest.mark.full
def test_hooks_on_gradients():
    module = Custom(lambda m, x: m.linear(x)).double()
    module.linear.register_full_backward_hook(first := lambda *_: None)
    module.linear.bias.register_hook(second := lambda gradient: gradient * 2)
    assert causes_of(module) == [
        f"{__file__}:{hook.__code__.co_firstlineno}: a hook on gradients; remove it"
        for hook in (first, second)
    ]


@pytest.mark.full
def test_state_that_outlasts_a_call():
    def carried(m, x):
        m.last = x if m.last is None else x + m.last.detach()
        return m.last

    def counted(m, x):
        m.steps += 1
        return x * (m.steps > 1000)

    def averaged(m, x):
        if m.training:
            m.mean = 0.9 * m.mean + 0.1 * m.linear.bias.detach()
        return x if m.training else x - m.mean

    def replaced(m, x):
        m._last = m.linear.bias.detach() * 2
        return x

    assert "in mean" in causes_of(Custom(averaged, mean=torch.zeros(4)))[0]
    assert "in _last" in causes_of(Custom(replaced, {"_last": torch.zeros(4)}))[0]
    assert "keeps state" in causes_of(Custom(carried, last=None))[0]
    assert re.search("keeps state.* in steps", causes_of(Custom(counted, steps=0))[0])


@pytest.mark.full
def test_code_that_goes_another_way_when_it_is_traced():
    def forward(m, x):
        with contextlib.suppress(Exception):
            x = x * int(1 + (x.abs().max() > 0))
        return x

    for each in forward, lambda m, x: x + torch.compiler.is_compiling():
        assert "other results when it is traced" in causes_of(Custom(each))[0]


@pytest.mark.full
def test_weights_that_share_memory():
    module = Custom(lambda m, x: m.linear(x) @ m.tied + m.first).double()
    module.tied, module.first = nn.Parameter(module.linear.weight.T), module.linear.bias.data[:1]
    causes = "\n".join(causes_of(module))
    assert "tied: it shares memory with linear.weight" in causes
    assert "first: it shares memory with linear.bias" in causes


def test_a_mode_that_changes_the_weights():
    class Merging(nn.Linear):
        def train(self, mode=True):
            self.weight.data += self.training - mode
            return super().train(mode)

    module = Merging(4, 4).double()
    before = module.weight.clone()
    (cause,) = causes_of(module)
    assert re.match(rf"{__file__}:\d+: train\(False\) changes weight", cause)
    assert torch.equal(module.weight, before)


@pytest.mark.full
@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda m, x: (x, x.T), "output 1: expected an output with the batch on its first axis"),
        (lambda m, x: None, "expected forward to return a tensor"),
        (lambda m, x: torch.fft.fft(x), "output 0: .* got a Complex"),
        (lambda m, x: (x, x) if m.training else x, r"py:\d+: expected the same outputs in both"),
    ],
)
def test_outputs_that_a_model_cannot_have(forward, message):
    with pytest.raises(ValueError, match=message):
        sparkdl.from_torch(Custom(forward), rows())


@pytest.mark.parametrize(
    ("module", "example", "message"),
    [
        (sparkdl.nn.Linear(4, 4), torch.ones(2, 4), "module: expected a torch.nn.Module"),
        (nn.Linear, torch.ones(2, 4), "module: expected a torch.nn.Module"),
        (nn.LazyLinear(2), torch.ones(2, 4), "call a lazy one once first"),
        (nn.Linear(4, 4, device="meta"), torch.ones(2, 4), "meta device"),
        (nn.Linear(4, 4, dtype=torch.cfloat), torch.ones(2, 4), "weight: .* got torch.complex64"),
        (torch.jit.script(nn.Linear(4, 4)), torch.ones(2, 4), "TorchScript"),
        (nn.Linear(4, 4), [[1.0] * 4], "example: expected a tensor"),
        (nn.Linear(4, 4), torch.ones(0, 4), "example: expected a tensor"),
        (nn.Linear(4, 4), np.array([["a"] * 4]), "example: expected"),
        (nn.Bilinear(4, 4, 1), (torch.ones(2, 4), torch.ones(3, 4)), "with one batch size"),
        (nn.Bilinear(4, 4, 1), (torch.ones(2, 4), [torch.ones(3, 4)]), "with one batch size"),
    ],
)
def test_bad_arguments(module, example, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sparkdl.from_torch(module, example)
