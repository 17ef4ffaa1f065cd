"""Each mistake is a ValueError that says where it is, what was expected and what arrived."""

import inspect
import re

import numpy as np
import pytest

from sparkdl import Model, nn, ops, optim
from sparkdl.nn import functional as F
from tests.nn.case import network

HUGE = 2**31 - 1
IMAGE = (2, 4, 4)

CONSTRUCTIONS = {
    "kernel_size: expected an integer of at least 1, got 0": lambda: nn.Conv2d(2, 2, (3, 0)),
    "kernel_size: expected an integer of at least 1, got -1": lambda: nn.AvgPool2d(-1),
    "kernel_size: expected an integer, got 2.5": lambda: nn.MaxPool2d(2.5),
    "kernel_size: expected an integer or 2 of them": lambda: nn.Conv2d(2, 2, (3, 3, 3)),
    "stride: expected an integer of at least 1, got 0": lambda: nn.ConvTranspose2d(2, 2, 3, 0),
    "stride: expected an integer of at least 1, got -2": lambda: nn.AvgPool2d(2, (1, -2)),
    "dilation: expected an integer of at least 1, got 0": lambda: nn.Conv2d(2, 2, 3, dilation=0),
    "padding: expected an integer of at least 0, got -1": lambda: nn.Conv2d(2, 2, 3, 1, -1),
    "got 'SAME'; did you mean 'same'?": lambda: nn.Conv2d(2, 2, 3, padding="SAME"),
    "padding: expected at most half of kernel_size (3, 3), got 2": lambda: nn.AvgPool2d(3, 1, 2),
    "groups: expected a divisor of in_channels (3), got 2": lambda: nn.Conv2d(3, 4, 1, groups=2),
    "a divisor of out_channels (3), got 2": lambda: nn.ConvTranspose2d(4, 3, 1, groups=2),
    "output_padding: expected less than the stride": lambda: nn.ConvTranspose2d(2, 2, 3, 2, 0, 2),
    'expected 0 with padding="same", got 1': lambda: nn.ConvTranspose2d(2, 2, 3, 2, "same", 1),
    "out_features: expected an integer, got None": lambda: nn.Linear(3, None),
    "bias: expected True or False, got 'no'": lambda: nn.Linear(3, 3, "no"),
    "did you mean 'weight_regularizer'?": lambda: nn.Linear(3, 3, weight_regulariser=None),
    "Conv2d has no argument 'strides'; did you mean 'stride'?": lambda: nn.Conv2d(
        1, 1, 1, strides=2
    ),
    "MaxPool2d has no argument 'size'": lambda: nn.MaxPool2d(size=2),
    "Tanh has no argument 'inplace'": lambda: nn.Tanh(inplace=True),
    "Adam has no argument 'beta'; did you mean 'betas'?": lambda: optim.Adam(beta=0.9),
    "StepLR has no argument 'gama'": lambda: optim.StepLR(0.1, 2, gama=0.5),
    "MSELoss has no argument 'reduction'": lambda: nn.MSELoss(reduction="sum"),
    "Linear: missing a required argument: 'out_features'": lambda: nn.Linear(3),
    "L1L2: too many positional arguments": lambda: optim.L1L2(1, 2, 3),
    "expected an optim.L1L2, got 0.1": lambda: nn.Linear(3, 3, weight_regularizer=0.1),
    "bias_grad_scale: expected a finite number": lambda: nn.Linear(3, 3, bias_grad_scale=np.nan),
    "weight_init: expected one made by nn.init": lambda: nn.Linear(3, 3, weight_init=nn.init.ones),
    "p: expected a number at least 0 and at most 1, got 1.1": lambda: nn.Dropout(1.1),
    "eps: expected a number at least 0, got -1": lambda: nn.BatchNorm2d(3, -1),
    "expected size or scale_factor, got None and None": nn.Upsample,
    "align_corners: expected True or False, got 0": lambda: nn.Upsample(2, None, "bilinear", 0),
    "std: expected a number above 0, got 0": lambda: nn.Standardize(1, [1, 0]),
    "op: expected one of 'add'": lambda: nn.TableOperation("pow"),
    "layer 1: expected an nn.Module": lambda: nn.Sequential(nn.ReLU(), nn.ReLU),
    "with no dot and no leading %, got 'a.b'": lambda: nn.Sequential({"a.b": nn.ReLU()}),
    "frozen: expected True or False, got 'head'": lambda: nn.ReLU().freeze("head"),
    "num_groups: expected a divisor of num_channels (6), got 4": lambda: nn.GroupNorm(4, 6),
    "track_running_stats: expected False": lambda: nn.InstanceNorm2d(3, track_running_stats=True),
    "num_heads: expected a divisor of embed_dim (6), got 4": lambda: nn.MultiheadAttention(6, 4),
    "nhead: expected a divisor of d_model (6), got 4": lambda: nn.TransformerEncoderLayer(6, 4),
    "activation: expected one of 'relu'": lambda: nn.TransformerDecoderLayer(
        6, 2, activation="elu"
    ),
    "encoder_layer: expected an nn.Module": lambda: nn.TransformerEncoder(nn.ReLU, 2),
    "modules: expected a mapping from names to layers": lambda: nn.ModuleDict([nn.ReLU()]),
    "beta: expected a number other than 0": lambda: nn.Softplus(0),
    "sparkdl.nn has no 'Conv3d', which " + __file__: lambda: nn.Conv3d,
    "sparkdl.nn.functional has no 'ReLU', which " + __file__: lambda: F.ReLU,
    "did you mean 'logsigmoid'?": lambda: F.log_sigmoid,
    "use sparkdl.Model(network, input_shape)": lambda: nn.ReLU()(np.ones(3)),
}

LAYERS = {
    "expected 3 input channels, got 2 (input shape (2, 4, 4))": nn.Conv2d(3, 2, 1),
    "expected 5 input channels, got 2": nn.ConvTranspose2d(5, 2, 1),
    "expected 7 input channels, got 2": nn.BatchNorm2d(7),
    "expected 9 input channels, got 2": nn.Standardize(range(9), 1),
    "expected 5 input features, got 4": nn.Linear(5, 2),
    "groups: expected a divisor of in_channels (2), got 3": nn.Conv2d(None, 3, 1, groups=3),
    "expected an image that holds a kernel_size of (1, 5)": nn.Conv2d(2, 2, (1, 5)),
    "expected an image that holds a kernel_size of (5, 1)": nn.AvgPool2d((5, 1)),
    "got (2, 0, 2, 0), which gives 0x4": nn.ConvTranspose2d(2, 2, 1, padding=(2, 0)),
    "got (0, 3, 0, 3), which gives 4x-2": nn.ConvTranspose2d(2, 2, 1, padding=(0, 3)),
    "expected an output of at least 1x1, got (0, 0)": nn.Upsample(scale_factor=0.1),
    "expected rows of (channels, length), got shape (2, 4, 4)": nn.BatchNorm1d(2),
    "expected an axis from -4 to 3, got 4": nn.Softmax(4),
    "got 0, which is the batch axis": nn.Softmax(0),
    "expected a weight with more axes for": nn.Linear(4, 4, bias_init=nn.init.xavier_normal()),
    "missing a required argument: 'b'": nn.CMulTableExpand(),
    "expected a Module with a forward method": nn.ModuleList(),
    "stride: expected an integer of at most 1073741824": nn.Conv2d(2, 2, 3, HUGE),
    "kernel_size: expected an integer of at most 1073741824": nn.MaxPool2d(HUGE, 1, "same"),
    "2**40 elements, got shape (2147483647, 2147483647)": nn.Linear(HUGE, HUGE),
    "2**40 elements, got shape (batch, 2, 4294967298, 4294967298)": nn.ZeroPad2d(HUGE),
    "scale_factor: expected at most 2**22": nn.Upsample(scale_factor=1e308),
    "expected sides of at most 2**22": nn.AdaptiveAvgPool2d((1, 10**8)),
    "expected 4 input channels, as the weight has, got 2": nn.GroupNorm(2, 4),
    "num_groups: expected a divisor of the input's 2 channels, got 3": nn.GroupNorm(3, None),
    "expected rows that end in the shape (5,), got (2, 4, 4)": nn.RMSNorm(5),
    "one for each channel of (batch, 2, 4, 4), got (4,)": nn.PReLU(4),
    "expected images with a multiple of 4 channels": nn.PixelShuffle(2),
    "rows of (channels, length)": nn.InstanceNorm1d(2),
}

FORWARDS = {
    "expected an even size along dim -1, got 3": lambda x: F.glu(x[..., 1:]),
    "expected inputs of (4, 3) features": lambda x: F.bilinear(x, x, np.ones((2, 4, 3))),
    "expected a weight of 3 axes, got shape (2, 2)": lambda x: F.conv1d(x[:, 0], np.eye(2)),
    "mode: expected one of 'nearest', 'bilinear'": lambda x: F.interpolate(x, 3, mode="bicubic"),
    "and neither without": lambda x: F.instance_norm(x, np.ones(2), np.ones(2)),
    "reduction: expected one of 'none', 'mean', 'sum'": lambda x: F.l1_loss(x, x, reduction="avg"),
    "the input's shape (batch, 1), got (batch,)": lambda x: F.mse_loss(
        x[:, 0, 0, :1], x[:, 0, 0, 0]
    ),
    "expected labels of shape (batch, 4, 4)": lambda x: F.cross_entropy(x, x[:, 0, 0].long()),
    "weight: expected one for each of 2 classes": lambda x: F.cross_entropy(x, x, np.ones(3)),
    "got (batch, 2, 4, 4) and (batch, 2, 4, 3), batch axis": lambda x: x - x[..., 1:],
    "it cannot test or read values": lambda x: x if x > 0 else -x,
    "cannot test or read": lambda x: x * float(x.sum(1)),
    "or read values": lambda x: x * np.asarray(x),
    "operand: expected a tensor, a number or an array of numbers": lambda x: x / "2",
    "size is not known while tracing: it can only be multiplied": lambda x: x / x.shape[0],
    "the batch size is not known while tracing": lambda x: range(x.size(0)),
    "dim: expected axes within a row": lambda x: x.mean(),
    "expected each axis once, got (1, 1)": lambda x: x.sum((1, -3)),
    "got 0, which is the batch axis": lambda x: ops.cat([x, x], 0),
    "which is the batch axis": lambda x: x[1:],
    "expected an index from -2 to 1, got 2": lambda x: x[:, 2],
    "expected 4:None to keep some of axis 3": lambda x: x[..., 4:],
    "expected a step of at least 1, got -1": lambda x: x[:, ::-1],
    "index: expected an integer, got 0.5": lambda x: x[:, 0.5],
    "expected each of 4 axes once, got (0, 1)": lambda x: x.permute(0, 1),
    "can be reshaped to (-1, 5)": lambda x: x.reshape(-1, 5),
    "keeps the rows of (batch, 2, 4, 4) apart": lambda x: x.reshape(32, -1).transpose(0, 1),
    "keeps the rows of (2, batch, 4, 4) apart": lambda x: x.transpose(0, 1).reshape(-1, 32),
    "differ on axis 1 alone, got (2, 4, 4) and (4, 4)": lambda x: ops.cat([x, x[:, 0]], 1),
    "tensors: expected a list of the tensors": lambda x: ops.stack(x, 1),
    "the batch on its first axis, got (batch*2, 16)": lambda x: x.reshape(-1, 16),
    "expected forward to return a tensor or a tuple of them": lambda x: None,
    "it must be an attribute of the network": lambda x: nn.Linear(4, 4)(x),
}


@pytest.mark.parametrize("message", CONSTRUCTIONS)
def test_a_bad_argument_is_refused_at_construction(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        CONSTRUCTIONS[message]()


def test_a_constructor_keeps_its_signature_and_its_own_type_errors():
    class Faulty(nn.Module):
        def __init__(self, width):
            self.width = len(width)

    assert str(inspect.signature(Faulty)) == "(width)"
    with pytest.raises(TypeError, match="Faulty has no argument 'depth'"):
        Faulty(depth=3)
    with pytest.raises(TypeError, match="has no len") as raised:
        Faulty(3)
    assert not isinstance(raised.value, ValueError)


@pytest.mark.parametrize("message", LAYERS)
def test_a_layer_that_does_not_fit_is_named_by_its_path(message):
    layer = LAYERS[message]
    path = f"body.1 ({type(layer).__name__}): "
    with pytest.raises(ValueError, match=f"^{re.escape(path)}.*{re.escape(message)}"):
        Model(nn.Sequential({"body": nn.Sequential(nn.ReLU(), layer)}), IMAGE)


@pytest.mark.parametrize("message", FORWARDS)
def test_a_mistake_in_forward_is_refused_while_tracing(message):
    with pytest.raises(ValueError, match=rf"^network \(\w+\): .*{re.escape(message)}"):
        Model(network(nn, FORWARDS[message]), IMAGE)


@pytest.mark.parametrize("target", [(1, 8, 9), (1, 9, 11), (9,)])
def test_an_unreachable_target_size(target):
    with pytest.raises(
        ValueError, match=r"expected a target size from \(9, 9\) to \(10, 10\), got"
    ):
        Model(nn.ConvTranspose2d(2, 2, 3, 2), [IMAGE, target])


@pytest.mark.parametrize(
    ("message", "arguments", "batch_first"),
    [
        ("expected (length, batch, features), since batch_first=False, got (batch,", {}, False),
        (
            "of shape (3, 3) or (batch*2, 3, 3), got float of shape (3,)",
            {"attn_mask": [0.0] * 3},
            True,
        ),
        ("attn_mask: expected bools or floats", {"attn_mask": np.eye(3, dtype=int)}, True),
        (
            "key_padding_mask: expected bools or floats of shape (batch, 3)",
            {"key_padding_mask": [True]},
            True,
        ),
    ],
)
def test_attention_checks_its_axes_and_masks(message, arguments, batch_first):
    attention = nn.MultiheadAttention(4, 2, batch_first=batch_first)
    with pytest.raises(ValueError, match=rf"^a \(MultiheadAttention\): .*{re.escape(message)}"):
        Model(network(nn, lambda x, a: a(x, x, x, **arguments), a=attention), (3, 4))


def test_a_shared_layer_needs_one_size():
    layer = nn.Linear(None, 3)
    with pytest.raises(ValueError, match=r"weight of shape \(3, 4\), got one that needs \(3, 3\)"):
        Model(nn.Sequential(layer, layer), (4,))


def test_a_window_with_too_many_taps_is_refused_before_they_are_listed():
    model = Model(nn.AvgPool2d((1, 100_001), 1, "same"), (1, 1, 100_000))
    with pytest.raises(ValueError, match=r"at most 2\*\*22 taps along a side, got 7,500,050,000"):
        model.predict(np.ones((1, 1, 100_000)))


def test_a_network_that_no_memory_holds():
    with pytest.raises(ValueError, match=r"fit in this machine's .* GiB, got ones that need 3,725"):
        Model(nn.Linear(None, 10**6), (10**6,))
