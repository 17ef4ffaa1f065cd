"""A line for each entry of the operator tables. `f` is the operator that the key names, and a key
may name several. `v` has the operands. Cases under "" are spelled as users do, and decomposed."""
# ruff: noqa: E501

import math

import torch
from torch.nn import functional as F


def draw(rows):
    x, y = torch.randn(2, rows, 4, 6, dtype=torch.float64)
    return x, y, torch.randn(rows, 4, 5, 6, dtype=torch.float64), torch.randint(4, (rows, 4, 6))


class Operands:
    """`x`, `y` and the ids `n` are (batch, 4, 6), and `image` is (batch, 4, 5, 6)."""

    def __init__(self, weights, x, y, image, n):
        self._weights, self.x, self.y, self.image, self.n = weights, x, y, image, n
        self.rows = x.shape[0]

    def w(self, *shape, at=0):
        return self._weights[at : at + math.prod(shape)].view(shape)

    unit = property(lambda v: v.x.sigmoid())
    mask = property(lambda v: v.y > 0)
    holes = property(lambda v: v.x.masked_fill(v.n == 0, math.nan).masked_fill(v.n == 1, math.inf))
    volume = property(lambda v: v.image.view(-1, 2, 4, 5, 3))
    z = property(lambda v: torch.complex(v.x, v.y))
    u = property(lambda v: torch.complex(v.y * 2, v.x + 1))
    own = property(lambda v: torch.arange(v.rows))

    def recurrent(self, gates, biased=True, count=1):
        shapes = [(3 * gates, 6), (3 * gates, 3), *[(3 * gates,)] * 2 * biased] * count
        return [self.w(*shape, at=7 * i) for i, shape in enumerate(shapes)]

    def state(self, count=1):
        return self.y[:, :count, :3].transpose(0, 1).contiguous()


def changed(x, change):
    change(x := x.clone())
    return x


def assigned(x, key, value):
    return changed(x, lambda x: x.__setitem__(key, value))


def bags(v, mode, **options):
    return F.embedding_bag(v.n[:, 0], v.w(4, 3), mode=mode, **options)


# fmt: off
ELEMENTWISE = [
    ("abs neg sign floor ceil round trunc frac exp exp2 expm1 erf", lambda f, v: f(3 * v.x)),
    ("sin cos tan sinh cosh tanh asinh atan sigmoid relu", lambda f, v: f(v.x)),
    ("sqrt rsqrt reciprocal log log2 log10 log1p asin acos atanh logit", lambda f, v: f(v.unit)),
    ("gelu silu mish softplus hardtanh hardsigmoid hardswish", lambda f, v: f(3 * v.x)),
    ("leaky_relu elu log_sigmoid", lambda f, v: f(3 * v.x)),
    ("abs neg sign relu bitwise_not logical_not", lambda f, v: f(v.n)),
    ("acosh", lambda f, v: f(v.unit + 1)),
    ("round.decimals", lambda f, v: f(v.x, decimals=1)),
    ("logit", lambda f, v: f(v.unit, 0.3)),
    ("gelu", lambda f, v: f(v.x, approximate="tanh")),
    ("softplus", lambda f, v: f(v.x, 2, 1)),
    ("hardtanh", lambda f, v: (f(v.x, -0.5, 0.2), f(5 * v.x, 0, 6))),
    ("leaky_relu", lambda f, v: f(v.x, 0.3)),
    ("elu", lambda f, v: f(v.x, 0.5, 2, 3)),
    ("prelu", lambda f, v: (f(v.x, v.w(4)), f(v.x, v.w(1)))),
    ("atan2 hypot logaddexp maximum minimum fmax fmin", lambda f, v: f(v.x, v.y)),
    ("xlogy.Tensor pow.Tensor_Tensor", lambda f, v: f(v.unit, v.y.exp())),
    ("isnan isinf", lambda f, v: f(v.holes)),
    ("nan_to_num", lambda f, v: (f(v.holes, None, 2.0), f(-v.holes, 1.0, 2.0, 3.0))),
    ("add.Tensor sub.Tensor", lambda f, v: f(v.x, v.n, alpha=2)),
    ("add.Scalar sub.Scalar", lambda f, v: f(v.x, 1.5, 2)),
    ("mul.Tensor div.Tensor remainder.Tensor fmod.Tensor", lambda f, v: f(v.x, v.w(6))),
    ("mul.Scalar div.Scalar remainder.Scalar fmod.Scalar", lambda f, v: f(v.x, -0.7)),
    ("remainder.Scalar fmod.Scalar floor_divide", lambda f, v: f(v.n - 2, -3)),
    ("remainder.Scalar_Tensor", lambda f, v: f(5, v.n + 1)),
    ("div.Tensor_mode", lambda f, v: f(v.x, v.y, rounding_mode="floor")),
    ("div.Scalar_mode", lambda f, v: f(v.n - 3, 2, rounding_mode="trunc")),
    ("eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor", lambda f, v: f(v.n, v.mask)),
    ("eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar", lambda f, v: f(v.n, 2)),
    ("logical_and logical_or logical_xor", lambda f, v: f(v.n, v.mask)),
    ("bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor", lambda f, v: f(v.n, v.mask)),
    ("bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor", lambda f, v: f(v.x > 0, v.mask)),
    ("bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar", lambda f, v: f(v.n, 6)),
    ("masked_fill.Scalar", lambda f, v: (f(v.x, v.mask, 2), f(v.n, v.mask, 2.5))),
    ("masked_fill.Tensor", lambda f, v: f(v.x, v.mask, v.w())),
    ("where.self", lambda f, v: f(v.mask, v.x, v.n)),
    ("clamp", lambda f, v: (f(v.x, None, 0.3), f(v.x, -0.2), f(v.n, 0.5, 2))),
    ("clamp.Tensor", lambda f, v: f(v.x, v.y, v.w(6))),
    ("pow.Tensor_Scalar", lambda f, v: (f(v.unit, 1.7), f(v.x, 3), f(v.n, 2))),
    ("pow.Scalar", lambda f, v: f(2.5, v.x)),
    ("bucketize.Tensor", lambda f, v: f(v.n, torch.tensor([1, 2]), out_int32=True, right=True)),
    ("_to_copy", lambda f, v: (f(3 * v.x, dtype=torch.long), f(v.n, dtype=torch.bool))),
    ("", lambda v: (F.selu(v.x), F.celu(v.x, 0.5), F.glu(v.x), F.softsign(v.x), F.rrelu(v.x))),
    ("", lambda v: (F.hardshrink(v.x), F.softshrink(v.x), F.threshold(v.x, 0.1, 2), 1 - v.x)),
    ("", lambda v: (v.x.lerp(v.y, 0.7), v.x.clamp_min(0), v.x.square())),
    ("", lambda v: (v.n.to(torch.uint8) * 100, ~v.n.to(torch.uint8), (v.n * 70).to(torch.int8))),
    ("", lambda v: (v.n.int() * 1_000_000_007 % 11, v.n * 2**62 % 11, -v.n.to(torch.uint8))),
]

REDUCTIONS = [
    ("sum mean prod max min", lambda f, v: v.x * f(v.w(2, 3))),
    ("any all", lambda f, v: v.x * f(v.w(2, 3) > 0)),
    ("sum.dim_IntList mean.dim amax amin logsumexp", lambda f, v: (f(v.x, [1, -1], True), f(v.x, [1]))),
    ("sum.dim_IntList", lambda f, v: (f(v.mask, [2]), f(3 * v.x.detach(), [1], dtype=torch.long))),
    ("prod.dim_int argmax argmin max.dim min.dim median.dim", lambda f, v: (f(v.x, 1, True), f(v.x, -1))),
    ("any.dim all.dim", lambda f, v: f(v.n, 1, True)),
    ("any.dims all.dims", lambda f, v: f(v.mask[:, :2, :2], [1, 2])),
    ("var.correction std.correction", lambda f, v: (f(v.x, [1]), f(v.x, [2], correction=0, keepdim=True))),
    ("var_mean.correction std_mean.correction", lambda f, v: f(v.x, [1, 2], correction=2)),
    ("cumsum cumprod", lambda f, v: (f(v.x, 1), f(v.mask, -1))),
    ("sort", lambda f, v: (f(v.x), f(v.x, 1, True))),
    ("sort.stable", lambda f, v: f(v.n, stable=True, dim=1, descending=True)),
    ("topk", lambda f, v: (f(v.x, 2), f(v.x, 3, 1, False))),
    ("_softmax _log_softmax", lambda f, v: f(v.x, 1, False)),
    ("linalg_vector_norm", lambda f, v: (f(v.x, 2, [1]), f(v.x, 1, [2], True), f(v.x, math.inf, [1]))),
    ("cosine_similarity", lambda f, v: (f(v.x, v.y), f(v.x, v.w(6), -1, 3.0))),
    ("multilabel_margin_loss", lambda f, v: f(v.x[:, 0], (v.n[:, 0, :1] + torch.arange(6)) % 6 - 1, 0)),
    ("_cdist_forward", lambda f, v: f(v.x, v.y, 1.0, None)),
    ("matmul", lambda f, v: (f(v.x, v.y.mT), f(v.w(3, 4), v.x), f(v.x, v.w(6)))),
    ("mm", lambda f, v: f(v.x[:, 0], v.w(6, 2))),
    ("bmm", lambda f, v: f(v.x, v.y.mT)),
    ("dot", lambda f, v: v.x * f(v.w(3), v.w(3, at=2))),
    ("addmm", lambda f, v: f(v.w(2), v.x[:, 0], v.w(6, 2), beta=2, alpha=3)),
    ("baddbmm", lambda f, v: f(v.w(4), v.x, v.y.mT, beta=0.5, alpha=3)),
    ("linear", lambda f, v: (f(v.x, v.w(2, 6)), f(v.x, v.w(2, 6), v.w(2)))),
    ("bilinear", lambda f, v: f(v.x, v.y, v.w(2, 6, 6), v.w(2))),
    ("einsum", lambda f, v: f("bij,bkj,k->bi", [v.x, v.y, v.w(4)])),
    ("", lambda v: (F.normalize(v.x), v.x.norm(dim=1), torch.cdist(v.x, v.y), v.x.nansum(1))),
    ("", lambda v: (F.pairwise_distance(v.x, v.y), torch.tensordot(v.x, v.w(4, 6, 2)))),
    ("", lambda v: (v.x[:, 0].mv(v.w(6)), v.x * v.w(4).outer(v.w(6)), v.x.diff())),
    ("", lambda v: (torch.addmv(v.w(1), v.x[:, 0], v.w(6)), v.x * v.w(3).dist(v.w(3, at=1)))),
]

MOVEMENT = [
    ("alias clone detach zeros_like ones_like", lambda f, v: f(v.x) + v.x),
    ("view _unsafe_view", lambda f, v: f(f(v.x, [v.rows * 2, -1]) * v.w(12), [-1, 3, 8])),
    ("permute", lambda f, v: f(v.x, [0, -1, 1])),
    ("transpose.int select.int", lambda f, v: f(v.x, 1, -1)),
    ("unsqueeze", lambda f, v: f(v.x, -2)),
    ("squeeze", lambda f, v: f(v.x[:, :1, None])),
    ("squeeze.dim", lambda f, v: (f(v.x[:, :1], 1), f(v.x, 1), f(v.x, 0))),
    ("squeeze.dims", lambda f, v: f(v.x[:, :1, None], [1, 3])),
    ("flip", lambda f, v: f(v.x, [1, 2])),
    ("roll", lambda f, v: (f(v.x, [1, -8], [1, 2]), v.x * f(v.w(4, 6), [3]))),
    ("expand", lambda f, v: (f(v.x[:, :1], [-1, 3, 6]), f(v.w(2), [v.rows, 2]))),
    ("repeat", lambda f, v: (f(v.x, [1, 2, 3]), f(v.w(2), [v.rows, 2]))),
    ("repeat_interleave.self_int", lambda f, v: f(v.x, 2, 1, output_size=8)),
    ("unfold", lambda f, v: f(v.x, 2, 3, 2)),
    ("tril triu", lambda f, v: (f(v.x), f(v.n, -1))),
    ("diagonal", lambda f, v: f(v.x, 1, 2, 1)),
    ("slice.Tensor", lambda f, v: (f(v.x, 2, 1, -1, 2), f(v.x, -1, -99, 99), f(v.x))),
    ("split_with_sizes", lambda f, v: f(v.x, [1, 0, 5], -1)[::2]),
    ("cat", lambda f, v: f([v.x, v.x[:, :0], v.n], 1)),
    ("index_select", lambda f, v: (f(v.x, 2, torch.tensor([5, 0, 5])), f(v.w(4, 2), 0, v.n[:, 0, 0]))),
    ("gather", lambda f, v: f(v.x, 1, v.n[:, :2, :3], sparse_grad=False)),
    ("index.Tensor", lambda f, v: (f(v.x, [v.own, v.n[:, 0, 0]]), f(v.w(4, 4), [v.n, v.n.flip(1) - 4]))),
    ("one_hot", lambda f, v: f(v.n, 5)),
    ("pixel_shuffle", lambda f, v: f(v.image, 2)),
    ("pad", lambda f, v: [f(v.image, [1, 2, 2, 0], x) for x in ("reflect", "replicate", "circular")]),
    ("constant_pad_nd", lambda f, v: f(v.x, [1, -2, 2, 0], 1.5)),
    ("full", lambda f, v: f([v.rows, 2], 2.5, dtype=torch.long)),
    ("full_like", lambda f, v: (f(v.n, 2.5), f(v.n, 2.5, dtype=torch.float64))),
    ("scalar_tensor", lambda f, v: v.x * f(2.5)),
    ("arange.start_step", lambda f, v: v.x[f(0, v.rows), v.n[:, 0, 0]]),
    ("empty.memory_format", lambda f, v: f([v.rows, 4, 6], dtype=v.x.dtype).copy_(v.x)),
    ("empty_strided", lambda f, v: f([v.rows, 4, 6], [24, 6, 1], dtype=v.x.dtype).copy_(v.x)),
    ("empty_permuted", lambda f, v: f([v.rows, 4, 6], [0, 2, 1], dtype=v.x.dtype).copy_(v.x)),
    ("", lambda v: (*v.x.chunk(4, 2), *v.x.unbind(1), torch.stack([v.x, v.y], -1), v.x.narrow(1, 1, 2))),
    ("", lambda v: (F.pixel_unshuffle(v.image[:, :, :4], 2), F.unfold(v.image, 2, padding=1))),
    ("", lambda v: (F.channel_shuffle(v.image, 2), v.x.diag_embed())),
    ("", lambda v: (torch.cat([v.x, v.y]).tanh() @ v.w(6, 2)).chunk(2)),
    ("", lambda v: torch.cat([v.x, v.y, -v.x]).exp()[v.rows : 2 * v.rows]),
]

ASSIGNMENTS = [
    ("copy", lambda _, v: (v.x.clone().copy_(v.w(6)) + v.y, v.n.clone().copy_(3 * v.x))),
    ("slice_scatter", lambda f, v: (f(v.x, v.y[:, 1:3], 1, -3, -1), f(v.x, v.y[..., :3], 2, 1, None, 2))),
    ("select_scatter", lambda f, v: (f(v.x, v.y[:, 0], 1, -1), f(v.x, v.y[..., 0], -1, 2))),
    ("diagonal_scatter", lambda f, v: f(v.x, v.y[:, 0, :3], -1, 1, 2)),
    ("scatter.src", lambda f, v: f(v.x, 2, v.y.argsort()[..., :3], v.y[..., :3])),
    ("scatter.value", lambda f, v: f(v.x, 1, v.n[:, :2], 1.5)),
    ("scatter_add", lambda f, v: f(v.x, -1, v.n, v.y)),
    ("index_put", lambda f, v: (f(v.x, [v.mask], v.w()), f(v.x, [v.mask[..., 0]], v.w(1, 6), True))),
    ("index_put", lambda f, v: f(v.x, [None, torch.tensor([1, -1, 1])], v.y[:, :3], True)),
    ("", lambda v: assigned(v.x, (v.own, v.n[:, 0, 0]), v.y[:, 0])),
    ("", lambda v: assigned(v.x, (slice(None), [0, 3], [-1, 2]), v.w(2))),
    ("", lambda v: assigned(v.x, (..., slice(0, None, 2)), v.y[..., :3].sin())),
    ("", lambda v: assigned(v.x.new_zeros(v.rows, 3, 6), (slice(None), 1), v.y[:, 2])),
    ("", lambda v: changed(v.x, lambda x: x.transpose(1, 2)[:, 1:3].mul_(2).add_(v.w(4)))),
    ("", lambda v: changed(v.x, lambda x: x.view(-1, 24)[:, 5:9].relu_())),
    ("", lambda v: changed(v.x, lambda x: x.diagonal(0, 1, 2).zero_())),
    ("", lambda v: changed(v.x, lambda x: x.narrow(1, 2, 2).fill_(3))),
    ("", lambda v: (lambda x: (x[:, 0], x.add_(v.y))[0])(v.x.clone())),
    ("", lambda v: (v.x.index_add(1, torch.tensor([0, 0]), v.y[:, :2]), v.x.index_fill(2, torch.tensor([1]), 2))),
    ("", lambda v: F.fold(v.x, (3, 4), 2)),
]

LAYERS = [
    ("convolution", lambda f, v: f(v.x, v.w(2, 2, 3), v.w(2), [2], [1], [1], False, [0], 2)),
    ("convolution", lambda f, v: f(v.x, v.w(4, 1, 3), None, [2], [1], [2], True, [1], 2)),
    ("convolution", lambda f, v: f(v.image, v.w(3, 4, 2, 3), v.w(3), [1, 2], [0, 1], [2, 1], False, [0], 1)),
    ("convolution", lambda f, v: f(v.image, v.w(4, 2, 2, 3), v.w(2), [2], [0, 1], [1], True, [1, 0], 1)),
    ("", lambda v: F.conv2d(v.image, v.w(2, 4, 2, 4), padding="same")),
    ("max_pool2d", lambda f, v: (f(v.image, [2]), f(v.image, [3, 2], [2, 1], [1, 0], [1, 2], True))),
    ("max_pool2d_with_indices", lambda f, v: f(v.x, [2, 3], [1])[0]),
    ("avg_pool2d", lambda f, v: (f(v.x, [2]), f(v.image, [3, 2], [2], [1, 0], True, False))),
    ("adaptive_avg_pool2d", lambda f, v: (f(v.image, [2, 4]), f(v.x, [1, 4]))),
    ("adaptive_max_pool2d", lambda f, v: f(v.image, [2, 4])[0]),
    ("adaptive_avg_pool1d", lambda f, v: (f(v.x, [4]), f(v.x[:, 0], [4]))),
    ("", lambda v: (F.max_pool1d(v.x, 2), F.avg_pool1d(v.x, 3, 2, 1), F.adaptive_max_pool1d(v.x, 4))),
    ("upsample_nearest1d.vec", lambda f, v: (f(v.x, [8], None), f(v.x, None, [1.7]))),
    ("upsample_nearest2d.vec", lambda f, v: (f(v.image, [8, 3], None), f(v.image, None, [1.7, 2.0]))),
    ("upsample_linear1d.vec", lambda f, v: (f(v.x, [8], True, None), f(v.x, None, False, [1.7]))),
    ("upsample_bilinear2d.vec", lambda f, v: f(v.image, None, False, [1.7, 0.5])),
    ("layer_norm", lambda f, v: (f(v.x, [6]), f(v.x, [4, 6], v.w(4, 6), v.w(4, 6, at=3), 0.1, False))),
    ("group_norm", lambda f, v: (f(v.x, 2), f(v.image, 2, v.w(4), v.w(4, at=3), 0.1, False))),
    ("instance_norm", lambda f, v: f(v.image, v.w(4), v.w(4, at=3), None, None, True, 0.3, 0.1, False)),
    ("rms_norm", lambda f, v: (f(v.x, [6]), f(v.x, [6], v.w(6), 0.1))),
    ("scaled_dot_product_attention", lambda f, v: f(v.x, v.y, v.x, v.mask[..., :4], scale=0.3)),
    ("scaled_dot_product_attention", lambda f, v: f(v.image, *v.image.chunk(2, 1), None, 0.0, True, enable_gqa=True)),
    ("embedding", lambda f, v: (f(v.w(4, 3), v.n), f(v.w(4, 3), v.n, 2))),
    ("embedding_bag.padding_idx", lambda _, v: (bags(v, "mean", padding_idx=-3), bags(v, "max"))),
    ("embedding_bag.padding_idx", lambda _, v: bags(v, "sum", padding_idx=-1, per_sample_weights=v.x[:, 0])),
    ("lstm.input", lambda f, v: f(v.x, [v.state(), -v.state()], v.recurrent(4), True, 1, 0.0, False, False, True)[0]),
    ("gru.input", lambda f, v: f(v.x.transpose(0, 1), v.state(2), v.recurrent(3, False, 2), False, 1, 0.0, False, True, False)[1][1]),
]

DECOMPOSED_LAYERS = [
    ("", lambda v: torch.rnn_relu(v.x, v.state(2), v.recurrent(1, count=2), True, 1, 0.0, False, True, True)[0]),
    ("", lambda v: torch.lstm_cell(v.x[:, 0], [v.y[:, 0, :3], v.y[:, 1, :3]], *v.recurrent(4))),
    ("", lambda v: torch.gru_cell(v.x[:, 0], v.y[:, 0, :3], *v.recurrent(3))),
    ("", lambda v: F.interpolate(v.image, (7, 4), mode="bicubic")),
    ("", lambda v: (F.interpolate(v.image, 3, mode="area"), F.interpolate(v.image, 7, mode="nearest-exact"))),
    ("", lambda v: F.grid_sample(v.image, v.x.view(-1, 4, 3, 2), align_corners=False)),
    ("", lambda v: (F.local_response_norm(v.image, 2), F.lp_pool2d(v.image, 2, 2))),
    ("", lambda v: torch._weight_norm(v.w(4, 6), v.w(4, 1, at=5)) * v.x),
]

VOLUMES = [
    ("convolution", lambda f, v: f(v.volume, v.w(4, 1, 2, 3, 2), v.w(4), [2, 1, 1], [1], [2, 1, 1], False, [0], 2)),
    ("convolution", lambda f, v: f(v.volume, v.w(2, 2, 3, 2, 2), v.w(4), [2], [1, 0, 1], [1], True, [1, 0, 1], 2)),
    ("max_pool3d_with_indices", lambda f, v: (f(v.volume, [2])[0], f(v.volume, [3, 2, 2], [2], [1, 0, 1], [1], True)[0])),
    ("avg_pool3d", lambda f, v: (f(v.volume, [2]), f(v.volume, [3, 2, 2], [2], [1, 0, 1], True, False))),
    ("adaptive_avg_pool3d", lambda f, v: f(v.volume, [3, 2, 2])),
    ("adaptive_max_pool3d", lambda f, v: f(v.volume, [3, 2, 1])[0]),
    ("upsample_nearest3d.vec", lambda f, v: (f(v.volume, [6, 3, 4], None), f(v.volume, None, [2.0] * 3))),
    ("upsample_trilinear3d.vec", lambda f, v: (f(v.volume, [6, 3, 4], True, None), f(v.volume, None, False, [1.5] * 3))),
]

COMPLEX = [
    ("alias clone detach neg exp abs angle _conj view_as_real zeros_like ones_like", lambda f, v: f(v.z)),
    ("add.Tensor sub.Tensor mul.Tensor div.Tensor", lambda f, v: (f(v.z, v.u), f(v.z, v.y), f(v.x, v.u), f(v.z, 2 + 1j))),
    ("complex polar", lambda f, v: f(v.unit, v.w(6))),
    ("view_as_complex", lambda f, v: f(v.x.view(-1, 4, 3, 2)) * torch.polar(torch.ones(3), torch.arange(3.0))),
    ("_to_copy", lambda f, v: f(v.x, dtype=torch.complex128)),
    ("full", lambda f, v: f([v.rows, 2], 1 + 2j, dtype=torch.complex128)),
    ("full_like", lambda f, v: f(v.z, 2)),
    ("view _unsafe_view", lambda f, v: f(v.z, [-1, 24])),
    ("expand", lambda f, v: f(v.z[:, :1], [-1, 3, 6])),
    ("permute", lambda f, v: f(v.z, [0, 2, 1])),
    ("transpose.int select.int slice.Tensor", lambda f, v: f(v.z, 1, 2)),
    ("unsqueeze squeeze.dim", lambda f, v: f(v.z[:, :1], 1)),
    ("squeeze.dims flip sum.dim_IntList mean.dim", lambda f, v: f(v.z, [1])),
    ("split_with_sizes", lambda f, v: f(v.z, [1, 3], 1)),
    ("cat", lambda f, v: f([v.z, v.x], 1)),
    ("roll", lambda f, v: f(v.z, [1], [2])),
    ("constant_pad_nd", lambda f, v: f(v.z, [1, 2], 1.5)),
    ("index.Tensor", lambda f, v: f(v.z, [v.own, v.n[:, 0, 0]])),
    ("index_select", lambda f, v: f(v.z, 1, torch.tensor([3, 0]))),
    ("copy", lambda _, v: v.z.copy_(v.u) + v.z),
    ("slice_scatter", lambda _, v: assigned(v.z, (slice(None), slice(1, 3)), v.u[:, :2])),
    ("select_scatter", lambda _, v: assigned(v.z, (slice(None), 2), v.u[:, 0])),
    ("index_put", lambda f, v: f(v.z, [None, torch.tensor([3, 0])], v.u[:, :2])),
    ("matmul bmm", lambda f, v: f(v.z, v.u.mT)),
    ("mm", lambda f, v: f(v.z[:, 0], torch.view_as_complex(v.w(6, 3, 2)))),
    ("einsum", lambda f, v: f("bij,bkj->bik", [v.z, v.u])),
    ("_fft_r2c", lambda f, v: (f(v.x, [2], 0, True), f(v.image, [3, 2], 1, True), f(v.x, [1], 2, False))),
    ("_fft_c2c", lambda f, v: (f(v.z, [1, 2], 0, True), f(v.z, [1], 2, False))),
    ("_fft_c2r", lambda f, v: (f(v.z, [2], 2, 10), f(v.z, [2, 1], 1, 7))),
    ("", lambda v: (torch.fft.irfft(torch.fft.rfft(v.x, 9)[..., :3], 6), torch.fft.fft2(v.x).real)),
    ("", lambda v: torch.stft(v.x.flatten(1), 8, 4, window=torch.hann_window(8).double(), return_complex=True).abs()),
]

# These are compared by their distributions.
RANDOM = [
    ("rand randn", lambda f, x: f(x.shape)),
    ("rand_like randn_like bernoulli uniform normal_functional exponential", lambda f, x: f(x)),
    ("bernoulli.p exponential normal.Tensor_float", lambda f, x: f(x, 0.7)),
    ("bernoulli.Tensor normal.Tensor_Tensor", lambda f, x: f(x, x * 2)),
    ("normal.float_Tensor", lambda f, x: f(2.0, x)),
    ("uniform normal_functional", lambda f, x: f(x, -1, 3)),
    ("randint", lambda f, x: f(3, x.shape)),
    ("randint.low", lambda f, x: f(-2, 3, x.shape)),
    ("native_dropout", lambda f, x: f(x, 0.3, True)[0]),
    ("rrelu_with_noise_functional", lambda _, x: F.rrelu(-x, 0.1, 0.6, True)),
    ("", lambda x: F.gumbel_softmax(x.view(-1, 4, 2) * torch.tensor([1, 4]), hard=True)[..., 0]),
    ("", lambda x: torch.distributions.Normal(x, x * 2).rsample()),
]
# fmt: on
