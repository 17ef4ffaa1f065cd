"""The operators that our heavy kernels serve. They are kept whole, so that an imported network
runs as one written with `sparkdl.nn` does."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from sparkdl import ops
from sparkdl.interop.pytorch.operators.core import RowStarts
from sparkdl.interop.pytorch.operators.draws import dropped
from sparkdl.interop.pytorch.operators.table import OPERATORS, aten
from sparkdl.interop.pytorch.operators.volumes import slide_in_depth, spread_in_depth
from sparkdl.language import Tensor, apply, apply_all
from sparkdl.nn import functional
from sparkdl.primitives.embedding import EmbeddingBag, Mode
from sparkdl.primitives.recurrent import Cell, Recurrent

Sides = Sequence[int]

_BAG_MODES: tuple[Mode, ...] = ("sum", "mean", "max")


def _sides(values: Sides) -> Any:
    """ATen gives one number for all sides as a list of one, and a default as an empty list."""
    return values[0] if len(values) == 1 else tuple(values) or None


@aten("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sides,
    padding: Sides,
    dilation: Sides,
    transposed: bool,
    output_padding: Sides,
    groups: int,
) -> Any:
    if x.ndim == 5:
        geometry = stride, padding, *[output_padding] * transposed, dilation
        deep = spread_in_depth if transposed else slide_in_depth
        return deep(x, weight, bias, groups, *geometry)
    given = x, weight, bias, _sides(stride), _sides(padding)
    if transposed:
        spread = functional.conv_transpose1d if x.ndim == 3 else functional.conv_transpose2d
        return spread(*given, _sides(output_padding), groups, _sides(dilation))
    slide = functional.conv1d if x.ndim == 3 else functional.conv2d
    return slide(*given, _sides(dilation), groups)


def _on_images(function: Any, x: Tensor, *arguments: Any) -> Tensor:
    """PyTorch takes three axes as one image, so pools the last two of any rows."""
    y: Tensor = function(x.unsqueeze(1) if x.ndim == 3 else x, *arguments)
    return y[:, 0] if x.ndim == 3 else y


@aten("max_pool2d")
def _max_pool(
    x: Tensor,
    size: Sides,
    stride: Sides = (),
    padding: Sides = (0,),
    dilation: Sides = (1,),
    ceil_mode: bool = False,
) -> Tensor:
    geometry = map(_sides, (size, stride, padding, dilation))
    return _on_images(functional.max_pool2d, x, *geometry, ceil_mode)


@aten("avg_pool2d")
def _average_pool(
    x: Tensor,
    size: Sides,
    stride: Sides = (),
    padding: Sides = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Tensor:
    if divisor:
        raise ValueError("expected divisor_override=None")
    geometry = map(_sides, (size, stride, padding))
    return _on_images(functional.avg_pool2d, x, *geometry, ceil_mode, count_include_pad)


def _resized(mode: str, x: Tensor, size: Any, *rest: Any) -> Tensor:
    *corners, scales = rest
    return functional.interpolate(x, size, None if size else scales, mode, *corners)


OPERATORS |= {
    # These give the winners' places too, which None refuses if they are used.
    "max_pool2d_with_indices": lambda *given: (_max_pool(*given), None),
    "adaptive_max_pool2d": lambda *x: (_on_images(functional.adaptive_max_pool2d, *x), None),
    "adaptive_avg_pool2d": partial(_on_images, functional.adaptive_avg_pool2d),
    "adaptive_avg_pool1d": lambda x, size: _on_images(
        functional.adaptive_avg_pool2d, x.unsqueeze(-2), (1, *size)
    )[..., 0, :],
    "upsample_nearest1d.vec": partial(_resized, "nearest"),
    "upsample_nearest2d.vec": partial(_resized, "nearest"),
    "upsample_linear1d.vec": partial(_resized, "linear"),
    "upsample_bilinear2d.vec": partial(_resized, "bilinear"),
    "layer_norm": lambda *given: functional.layer_norm(*given[:5]),
    "group_norm": lambda *given: functional.group_norm(*given[:5]),
    "instance_norm": lambda x, w, b, m, v, *rest: functional.instance_norm(
        x, m, v, w, b, *rest[:3]
    ),
    "rms_norm": functional.rms_norm,
    "scaled_dot_product_attention": functional.scaled_dot_product_attention,
}


@aten("embedding")
def _embedding(
    table: Tensor, ids: Tensor, padding: int = -1, by_frequency: bool = False, sparse: bool = False
) -> Tensor:
    if by_frequency:
        raise ValueError("expected scale_grad_by_freq=False")
    return functional.embedding(ids, table, None if padding < 0 else padding)


@aten("embedding_bag.padding_idx")
def _embedding_bag(
    table: Tensor,
    flat: Tensor,
    starts: object,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    with_end: bool,
    padding: int | None,
) -> Any:
    if by_frequency or with_end or not isinstance(starts, RowStarts):
        raise ValueError(
            "expected bags as (batch, length) ids, padded with padding_idx, with no offsets "
            "and with scale_grad_by_freq=False"
        )
    ids, padding = flat.view(-1, starts.length), padding and padding % table.shape[0]
    if weights is None:
        return apply(EmbeddingBag(padding, _BAG_MODES[mode]), ids, table), None, None, None
    weights = weights.view_as(ids)
    weights = weights if padding is None else ops.where(ids == padding, 0.0, weights)
    return (functional.embedding(ids, table, padding) * weights[..., None]).sum(1), None, None, None


@aten("multilabel_margin_loss")
def _multilabel_margin(x: Tensor, classes: Tensor, reduction: int = 1) -> Any:
    """A row's classes end at its first -1. PyTorch's decomposition counts the rest as class 0."""
    listed = (classes < 0).cumsum(-1) == 0
    classes = ops.where(listed, classes, -1)
    others = (classes[..., None] != ops.arange(x.shape[-1])).all(-2)
    margins = (1 - x.gather(-1, classes.clamp(min=0))[..., None] + x[..., None, :]).relu()
    rows = ops.where(listed[..., None] & others[..., None, :], margins, 0.0).mean(-1).sum(-1)
    return rows if not reduction else rows.mean() if reduction == 1 else rows.sum()


def _recurrent(
    cell: Cell,
    x: Tensor,
    first: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    biased: bool,
    layers: int,
    p: float,
    drops: bool,
    bidirectional: bool,
    batch_first: bool,
    *,
    training: bool,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    directions, count = (False, True) if bidirectional else (False,), 4 if biased else 2
    if len(weights) != layers * len(directions) * count:
        raise ValueError("expected an LSTM with proj_size=0")
    x = x if batch_first else x.transpose(0, 1)
    last: list[list[Tensor]] = []
    for layer in range(layers):
        x, outputs = dropped(x, p, training) if layer and drops else x, []
        for reverse in directions:
            own = [*weights[len(last) * count :][:count], None, None][:4]
            states = [each[len(last)] for each in ([first] if isinstance(first, Tensor) else first)]
            y, *states, _ = apply_all(Recurrent(cell, reverse), x, *own, lengths, *states)
            outputs.append(y)
            last.append(states)
        x = ops.cat(outputs, 2)
    return [x if batch_first else x.transpose(0, 1), *map(ops.stack, zip(*last, strict=True))]


OPERATORS |= {"lstm.input": partial(_recurrent, "lstm"), "gru.input": partial(_recurrent, "gru")}


def _packed(cell: Cell, x: Tensor, lengths: Tensor, *rest: Any, training: bool) -> list[Tensor]:
    given: Any = (*rest, True)
    return _recurrent(cell, x, *given, training=training, lengths=lengths.float())


def _pad_to_longest(x: Tensor) -> NoReturn:
    raise ValueError(
        "a length that depends on the batch's longest row; give pad_packed_sequence a total_length"
    )


# The operators that stand for packed sequences, which are not ATen's.
PACKED = {"sparkdl.recurrent": _packed, "sparkdl.pad_to_longest": _pad_to_longest}

NEED_THE_MODE = ("native_dropout", "lstm.input", "gru.input", "sparkdl.recurrent")
# The place of each lookup's flag for sparse gradients, among its arguments.
LOOKUPS = {"embedding": 4, "embedding_bag.padding_idx": 5}
