"""Sums of very many like terms, whose roundings all lean one way, stay accurate in float32."""

import numpy as np
import pytest

from sparkdl import _kernels

TENTH = float(np.float32(0.1))


def tenths(*shape):
    return np.full(shape, TENTH, np.float32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.fixture
def check(isa):
    def check(kernel, arguments, **expected):
        """The named arguments must end as expected, with the same bits on one thread and three."""
        results = []
        for threads in (1, 3):
            written = {name: arguments[name].copy() for name in expected}
            program = _kernels.Program(isa, "float32", threads)
            program.add(kernel, **arguments | written)
            program.run(np.full(program.scratch_bytes, 0xFF, np.uint8))
            results.append(written)
        for name, value in expected.items():
            np.testing.assert_allclose(results[0][name], value, rtol=1e-5, err_msg=name)
        np.testing.assert_equal(*results)

    return check


REPEATS = {
    "one id": lambda n: np.full(n, 17),
    "two in turn": lambda n: np.arange(n) % 2 * 40,
    "a cycle of 128": lambda n: np.arange(n) % 128,
    "one among padding": lambda n: np.where(np.arange(n) % 64 == 5, 3, 0),
    "sorted": lambda n: np.arange(n) // 30_011,
    "zipf": lambda n: np.random.default_rng(0).zipf(1.3, n) % 200,
}


@pytest.mark.parametrize("length", [1, 1000])
@pytest.mark.parametrize("pattern", REPEATS)
def test_an_embeddings_gradient_over_repeated_ids(check, pattern, length):
    ids = REPEATS[pattern](1_000_000).reshape(-1, length)
    counts = np.bincount(ids[ids > 0], minlength=200)
    arguments = {"ids": ids, "y": tenths(len(ids), 3), "table": tenths(200, 3), "padding": 0}
    check("embedding_backward", arguments, table=np.outer(counts + 1, [TENTH] * 3))


@pytest.mark.parametrize("mean", [False, True])
def test_a_long_bag(check, mean):
    ids = np.arange(2_000_000).reshape(2, -1) % 5
    arguments = {"ids": ids, "table": tenths(5, 9), "y": zeros(2, 9), "mean": mean}
    check("embedding", arguments, y=TENTH * (1 if mean else 1e6))


@pytest.mark.parametrize(
    "shape", [(2048, 2048, 1), (1, 100_000, 3), (100_000, 1, 3), (99, 99, 117)]
)
def test_the_average_of_a_large_image(check, shape):
    rows, columns = ([x for i in range(n) for x in (0, i, 1 / n)] for n in shape[:2])
    arguments = {"x": tenths(1, *shape), "y": zeros(1, 1, 1, shape[2])}
    check("resample", arguments | {"rows": rows, "columns": columns}, y=TENTH)


def test_layer_norm_over_a_long_row(check):
    x = np.tile(np.float32([0.1, 0.1, 0.7]), (1, 1_000_000))
    mean, deviation = x.mean(dtype=float), x.std(dtype=float)
    unit, stats = (x - mean) / deviation, np.array([[mean, 1 / deviation]])
    arguments = {"x": x, "y": zeros(*x.shape), "stats": zeros(1, 2), "epsilon": 0}
    check("layer_norm", arguments, y=unit, stats=stats)


def test_layer_norms_gradient_over_a_long_row(check):
    x, dy = np.tile(np.float32([[[-1, -1, 1, 1]], [[0.1, 0.9, 0.3, 1.3]]]), 1_000_000)
    arguments = {"x": x, "dy": dy, "dx": zeros(*x.shape), "stats": np.float32([[0, 1]])}
    explained = dy.mean(dtype=float) + x * (dy * x).mean(dtype=float)
    check("layer_norm_backward", arguments, dx=dy - explained)


def test_layer_norms_parameters_over_many_rows(check):
    rows, width = 1_000_000, 3
    arguments = {"x": tenths(rows, width), "dy": tenths(rows, width)}
    arguments |= {"stats": np.tile(np.float32([0, 1]), (rows, 1))}
    arguments |= {"dweight": zeros(width), "dbias": zeros(width)}
    check("layer_norm_backward", arguments, dweight=rows * TENTH**2, dbias=rows * TENTH)


@pytest.mark.parametrize(
    ("kernel", "images", "height", "width", "channels", "size"),
    [
        pytest.param("conv", 1, 2048, 2048, 1, 1, id="one image"),
        pytest.param("conv", 1, 1024, 2048, 1, 3, id="widened"),
        pytest.param("conv", 500_000, 2, 2, 5, 1, id="many images"),
        pytest.param("conv", 1, 1024, 1024, 16, 3, id="winograd"),
        pytest.param("depthwise", 1, 100_000, 8, 2, 3, id="depthwise, tall"),
        pytest.param("depthwise", 1, 1, 500_000, 2, 3, id="depthwise, wide"),
        pytest.param("depthwise", 1, 1024, 1024, 2, 2, id="depthwise, swept"),
    ],
)
def test_a_convolutions_parameters_over_many_pixels(
    check, kernel, images, height, width, channels, size
):
    inputs, pixels = channels if kernel == "conv" else 1, images * height * width
    arguments = {
        "x": tenths(images, height + size - 1, width + size - 1, channels),
        "y": tenths(images, height, width, channels),
        "weight": zeros(channels, inputs, size, size),
        "bias": zeros(channels),
    }
    arguments |= {"size": (size, size), "stride": (1, 1), "dilation": (1, 1), "padding": (0, 0)}
    arguments |= {"groups": channels // inputs}
    check(f"{kernel}_weight_gradient", arguments, weight=pixels * TENTH**2, bias=pixels * TENTH)


@pytest.mark.parametrize("size", [3, 5])
def test_a_depthwise_convolutions_padding_stays_zero_over_many_pixels(check, size):
    height, width, reach = 2000, 8, size // 2
    arguments = {"x": tenths(2, height, width, 2), "y": tenths(2, height, width, 2)}
    arguments |= {"weight": zeros(2, 1, size, size), "size": (size, size), "groups": 2}
    arguments |= {"stride": (1, 1), "dilation": (1, 1), "padding": (reach, reach)}
    outside = np.abs(np.arange(size) - reach)
    terms = 2 * np.tile(np.outer(height - outside, width - outside), (2, 1, 1, 1))
    check("depthwise_weight_gradient", arguments, weight=terms * TENTH**2)


def test_a_recurrent_layers_parameters_over_many_steps(check):
    steps, rows, outputs = 10_000, 100, 20
    arguments = {"gates": tenths(steps, rows, outputs), "x": tenths(steps, rows, 3)}
    arguments |= {"weight": zeros(outputs, 3), "bias": zeros(outputs)}
    terms = steps * rows
    check("recurrent_weight_gradient", arguments, weight=terms * TENTH**2, bias=terms * TENTH)


def test_softmax_over_a_long_row(check):
    x = np.tile(np.float32([0, -2.3, -2.3]), (1, 1_000_000))
    exponentials = np.exp(x, dtype=float)
    check("softmax", {"x": x, "y": zeros(*x.shape)}, y=exponentials / exponentials.sum())


@pytest.mark.parametrize("log", [False, True])
def test_softmaxs_gradient_over_a_long_row(check, log):
    dy = np.tile(np.float32([0.1, 0.1, 1.3]), (1, 1 << 20))
    y = np.full_like(dy, -np.log(dy.size) if log else 1 / dy.size)
    p, total = np.exp(y, dtype=float) if log else y.astype(float), dy.sum(dtype=float)
    arguments = {"y": y, "dy": dy, "dx": zeros(*dy.shape), "log": log}
    check("softmax_backward", arguments, dx=(dy - p * total) * (1 if log else p))


@pytest.mark.parametrize(("rows", "columns"), [(2048, 2048), (1, 1_000_000), (1_000_000, 1)])
def test_a_planes_kernel_gradient_over_many_pixels(check, rows, columns):
    arguments = {"x": tenths(rows + 1, columns + 1), "dy": tenths(rows, columns)}
    arguments |= {"out": zeros(2, 2), "stride": (1, 1), "alpha": 1}
    check("plane_kernel_gradient", arguments, out=rows * columns * TENTH**2)
