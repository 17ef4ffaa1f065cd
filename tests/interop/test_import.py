"""Hand-written graphs: each is either computed as ONNX Runtime computes it, or refused."""

import itertools
import re

import numpy as np
import onnx
import pytest

import sparkdl
from sparkdl import from_onnx, nn, to_onnx
from tests.interop.runtime import assert_same, normal, run, written


def _graph(folder, shape, body, opset=22, **initializers):
    sizes = ",".join(map(str, ["N", *shape]))
    return written(folder, f"(float[{sizes}] x) => (y) {{ {body} }}", opset, **initializers)


def _agrees(folder, shape, body, **options):
    path, x = _graph(folder, shape, body, **options), normal(3, *shape)
    model = from_onnx(path)
    assert_same(model.predict(x), run(path, x))
    return model


def _attributes(**choices):
    for values in itertools.product(*choices.values()):
        pairs = zip(choices, values, strict=True)
        yield ", ".join(f"{k}={v!r}".replace("'", '"') for k, v in pairs if v is not None)


def _count_agreeing(folder, shape, body, settings, **initializers):
    count = 0
    for each in settings:
        try:
            _agrees(folder, shape, body.replace("...", each), **initializers)
            count += 1
        except ValueError:
            pass
    return count


SAME = ["SAME_UPPER", "SAME_LOWER", "VALID"]


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_every_way_to_pad_a_convolution(operator, tmp_path):
    strides = [[1, 1], [2, 3]]
    settings = [
        *_attributes(auto_pad=SAME, strides=strides, group=[2]),
        *_attributes(pads=[[0, 3, 2, 1]], strides=strides, dilations=[None, [2, 1]], group=[2]),
    ]
    if operator == "ConvTranspose":
        sizes = [[12, 19], [11, 18], [9, 16]]
        settings += _attributes(output_shape=sizes, strides=[[2, 3]], group=[2])
        settings += _attributes(auto_pad=SAME, output_padding=[[1, 2]], strides=[[2, 3]], group=[2])
    body, w = f"y = {operator} <...> (x, w, b)", normal(4, 2, 3, 4)
    assert _count_agreeing(tmp_path, (4, 5, 6), body, settings, w=w, b=normal(4)) == len(settings)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_every_way_to_pad_a_pooling(operator, tmp_path):
    shared = {
        "kernel_shape": [[3, 4]],
        "strides": [[2, 3]],
        "count_include_pad": [0, 1] if operator == "AveragePool" else [None],
    }
    settings = [
        *_attributes(auto_pad=SAME, **shared),
        *_attributes(pads=[[0, 3, 2, 1]], dilations=[None, [2, 1]], ceil_mode=[0, 1], **shared),
    ]
    assert _count_agreeing(tmp_path, (2, 8, 7), f"y = {operator} <...> (x)", settings) == len(
        settings
    )


@pytest.mark.parametrize("scales", [(2, 3), (0.5, 1.5), (1.3, 0.4), (0.25, 1)])
def test_every_way_to_resize(scales, tmp_path):
    rules = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    roundings = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
    settings = [
        *_attributes(mode=["linear"], coordinate_transformation_mode=rules),
        *_attributes(nearest_mode=roundings, coordinate_transformation_mode=rules),
    ]
    body, s = 'y = Resize <...> (x, "", s)', np.float32([1, 1, *scales])
    disputed = 5 * (scales == (1.3, 0.4))  # the corners of a side that is not whole
    assert _count_agreeing(tmp_path, (2, 4, 6), body, settings, s=s) == len(settings) - disputed


@pytest.mark.parametrize(
    ("shape", "body", "initializers"),
    [
        ((4,), "y = Gemm <alpha=0.5, beta=-2.0> (x, w, c)", {"w": normal(4, 3), "c": normal(1, 3)}),
        ((4,), "t = Transpose(x) y = Gemm <transA=1> (t, w)", {"w": normal(4, 3)}),
        ((2, 4), "y = MatMul(x, w)", {"w": normal(4)}),
        ((2, 5), "y = ConvTranspose <strides=[2], pads=[1, 0]> (x, w)", {"w": normal(2, 3, 3)}),
        ((2, 5), "y = GlobalMaxPool(x)", {}),
        ((2, 3, 4), "y = ReduceMax(x, a)", {"a": [1, -1]}),
        ((7,), "a, b, c = Split <axis=1, num_outputs=3> (x) y = Sum(a, b, c)", {}),
        ((5, 2), "y = Gather <axis=1> (x, i)", {"i": [[4, -2], [0, 0]]}),
        ((3, 4), 'y = Pad(x, p, "", a)', {"p": [2, -1, -1, 3], "a": [-1, 1]}),
        ((3,), "y = Pow(x, p)", {"p": np.float32(3)}),
        ((3,), "a = Abs(x) y = Pow(a, p)", {"p": np.float32(0.3)}),
        ((9,), "a = Mul(x, x) i = Cast <to=7> (a) j = Div(i, n) y = Cast <to=1> (j)", {"n": -2}),
        ((3, 1), "y = Expand(x, s)", {"s": [1, 4]}),
        ((3, 4), "y = LayerNormalization <axis=1> (x, w)", {"w": normal(3, 4)}),
        ((9,), "y = Slice(x, a, b, c, d)", {"a": [-99], "b": [-2], "c": [-1], "d": [3]}),
        (
            (4, 6),
            "s = Shape <end=1> (x) t = Concat <axis=0> (s, r) y = Reshape(x, t)",
            {"r": [-1, 8]},
        ),
    ],
)
def test_operators(shape, body, initializers, tmp_path):
    _agrees(tmp_path, shape, body, **initializers)


def test_a_recurrent_layer_with_the_batch_first(tmp_path):
    """ONNX Runtime has no such layout, so it gets the same layer between two transposes."""
    arrays = {"w": normal(2, 12, 4), "r": normal(2, 12, 3), "b": normal(2, 24)}
    layer = 'LSTM <hidden_size=3, direction="bidirectional"'
    body = f"""t = Transpose <perm=[1,0,2]> (x)
               u = {layer}> (t, w, r, b)
               y = Transpose <perm=[2,0,1,3]> (u)"""
    x = normal(3, 5, 4)
    expected = run(_graph(tmp_path, (5, 4), body, **arrays), x)
    model = from_onnx(_graph(tmp_path, (5, 4), f"y = {layer}, layout=1> (x, w, r, b)", **arrays))
    assert_same(model.predict(x), expected)


def test_initializers_train_and_constants_do_not(tmp_path):
    large = ",".join(map(str, range(20)))
    body = (
        f"c = Constant <value=float[20] {{{large}}}> () a = Mul(x, w) b = Div(a, n) y = Add(b, c)"
    )
    model = _agrees(tmp_path, (20,), body, w=normal(20), n=np.float32(255))
    assert list(model.gradients()) == ["w"]
    model.reset(seed=1)
    model.save(tmp_path / "saved")
    x = normal(2, 20)
    assert_same(sparkdl.load(tmp_path / "saved").predict(x), x * normal(20) / 255 + np.arange(20))


def test_an_identity_of_a_weight_is_that_weight(tmp_path):
    model = _agrees(tmp_path, (2,), "v = Identity(w) a = Mul(x, w) y = Add(a, v)", w=normal(2))
    assert list(model.gradients()) == ["w"]


GELU = "a = Div(x, root) b = Erf(a) c = Add(one, b) d = Mul(half, x) y = Mul(d, c)"
NORM = """m = ReduceMean <axes=[-1]> (x) d = Sub(x, m) p = Pow(d, two)
          v = ReduceMean <axes=[-1], keepdims=1> (p) e = Add(v, half) s = Sqrt(e) y = Div(d, s)"""


@pytest.mark.parametrize("body", [GELU, NORM], ids=["GELU", "LayerNorm"])
def test_layers_that_older_opsets_spell_out(body, tmp_path):
    numbers = zip(["root", "one", "half", "two"], np.float32([2**0.5, 1, 0.5, 2]), strict=True)
    _agrees(tmp_path, (3, 3), body, opset=13, **dict(numbers))


@pytest.mark.parametrize("merge", ["Reshape(t, steps)", "Flatten <axis=2> (t)"])
def test_a_file_for_one_row_never_mixes_several(merge, tmp_path):
    body = f"t = Transpose <perm=[1,0,2]> (x) u = {merge} y = Reshape(u, row)"
    path = written(tmp_path, f"(float[1,3,4] x) => (y) {{ {body} }}", steps=[-1, 4], row=[1, 12])
    with pytest.raises(ValueError, match="export with a free batch size"):
        from_onnx(path)


@pytest.mark.parametrize("rows", ["N", 1, 2])
@pytest.mark.parametrize(
    "pick",
    [
        """first = Mul(r, four) i = Add(first, places) flat = Reshape(x, all)
           y = Gather(flat, i)""",
        """a = Add(r, zeros) b = Sub(a, r) c = Add(b, places) u = Unsqueeze(a, all)
           v = Unsqueeze(c, all) i = Concat <axis=2> (u, v) y = GatherND(x, i)""",
    ],
    ids=["Gather", "GatherND"],
)
def test_indices_that_number_the_rows(pick, rows, tmp_path):
    """How `mask[arange(batch)[:, None], places]` is exported, as in Hugging Face's models."""
    body = f"s = Shape(x) n = Gather(s, zero) t = Range(zero, n, one) r = Unsqueeze(t, all) {pick}"
    arrays = {"zero": 0, "one": 1, "four": 4, "all": [-1], "zeros": [0, 0], "places": [3, 1]}
    text, x = f"(float[{rows},4] x) => (y) {{ {body} }}", normal(5, 4)
    assert_same(from_onnx(written(tmp_path, text, **arrays)).predict(x), x[:, [3, 1]])
    with pytest.raises(ValueError, match="keep each row in its place"):
        from_onnx(
            written(
                tmp_path,
                text.replace("(zero, n,", "(one, m,").replace("t =", "m = Add(n, one) t =", 1),
                **arrays,
            )
        )


def test_a_file_for_two_rows_has_its_class_token_for_any(tmp_path):
    body = "t = Expand(w, s) c = Concat <axis=1> (t, x) y = Add(c, twice)"
    arrays = {"w": normal(1, 1), "s": [2, 1], "twice": np.tile(normal(4), (2, 1))}
    model = from_onnx(written(tmp_path, f"(float[2,3] x) => (y) {{ {body} }}", **arrays))
    x = normal(5, 3)
    assert_same(model.predict(x), np.hstack([np.tile(arrays["w"], (5, 1)), x]) + normal(4))


def test_a_mask_among_the_initializers_does_not_train(tmp_path):
    mask = np.float32([0, np.finfo(np.float32).min, -np.inf])
    model = _agrees(tmp_path, (3,), "a = Sum(x, w, m) y = Softmax(a)", w=normal(3), m=mask)
    assert list(model.gradients()) == ["w"]


def test_bytes_are_moved_and_cast_but_not_added(tmp_path):
    text = "(uint8[N,2] x) => (y) { t = Slice(x, one, two, one) y = ... }"
    arrays = {"one": [1], "two": [2]}
    model = from_onnx(written(tmp_path, text.replace("...", "Cast <to=1> (t)"), **arrays))
    assert model.predict([3, 4.5]).tolist() == [4.5]  # so it reads images, and not ids
    with pytest.raises(ValueError, match="narrower ones wrap"):
        from_onnx(written(tmp_path, text.replace("...", "Add(t, t)"), **arrays))


def test_a_file_in_float64_stays_so(tmp_path):
    path = written(tmp_path, "(double[N,2] x) => (y) { y = Mul(x, w) }", w=np.array([0.1, 1e-60]))
    np.testing.assert_array_equal(from_onnx(path).predict([1, 1]), [0.1, 1e-60])


def test_one_error_lists_every_unsupported_node(tmp_path):
    body = """[first] a = Asinh(x)
              [fine] b = Relu(a)
              [second] c = Pad <mode="mirror"> (b, p)
              [third] d = com.example.Relu(c)
              [fourth] y = Relu <slope=2> (d)"""
    with pytest.raises(ValueError, match="these nodes are not supported") as caught:
        from_onnx(_graph(tmp_path, (4,), body, p=[0, 1, 0, 1]))
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "first (Asinh): the operator is not supported",
        "second (Pad): mode: expected 'constant' or 'reflect' or 'edge' or 'wrap', got 'mirror'",
        "third (Relu): the operators of 'com.example' are not supported",
        "fourth (Relu): Unrecognized attribute: slope for operator Relu",
    ]


@pytest.mark.parametrize(
    ("body", "initializers", "message"),
    [
        ("y = Softmax <axis=0> (x)", {}, "which is the batch axis"),
        ("y = Flatten <axis=2> (x)", {}, "expected the batch as first axis"),
        ("t = Transpose <perm=[1,0,2]> (x) u = Unsqueeze(x, a) y = Add(u, t)", {"a": [1]}, "Add"),
        ("y = Range(x, x, x)", {}, "on constants"),
        ("y = Cast <to=10> (x)", {}, "got 'FLOAT16'"),
        ("s = Size(x) n = Cast <to=1> (s) y = Div(x, n)", {}, "not depend on the batch size"),
        ("p, y = MaxPool <kernel_shape=[2]> (x)", {}, "its output 'y' is not supported"),
        ("y = MaxPool <kernel_shape=[2], pads=[2, 0]> (x)", {}, "a pixel in every window"),
        ("y = Conv <kernel_shape=[3]> (x, w)", {"w": normal(1, 2, 2)}, r"expected \[2\]"),
        ("y = LSTM <clip=1.0> (x, w, w)", {"w": normal(1, 4, 1)}, "attribute clip"),
        (
            'u = Unsqueeze(x, a) y = Resize(u, "", s)',
            {"a": [1], "s": np.float32([1, 1, 1, 1.1])},
            "disagree",
        ),
        ("y = Relu(z)", {}, "defined before it"),
        ("z = Range(a, b, a) y = Gather <axis=1> (x, z)", {"a": 1, "b": 2**40}, r"at most 2\*\*26"),
    ],
)
def test_refusals(body, initializers, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_onnx(_graph(tmp_path, (2, 4), body, **initializers))


@pytest.mark.parametrize(("opset", "message"), [(6, "7 or later, got 6"), (999, "upgrade onnx")])
def test_opsets_out_of_range(opset, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_onnx(_graph(tmp_path, (2,), "y = Relu(x)", opset))


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "y = Upsample(x, up)"),
        (9, 'y = Upsample <mode="linear"> (x, up)'),
        (10, "y = Resize(x, up)"),
        (10, 'y = Resize <mode="linear"> (x, up)'),
        (10, "y = Resize(x, down)"),
        (11, "y = Resize(x, none, up)"),
        (9, "y = Slice <starts=[1], ends=[-1], axes=[2]> (x)"),
        (10, "y = Pad <pads=[0,0,1,0,0,0,0,2], value=1.5> (x)"),
        (10, "y = Clip <min=-0.5> (x)"),
        (9, "y = Dropout <ratio=0.2> (x)"),
        (11, "y = Softmax(x)"),
        (12, "y = LogSoftmax <axis=2> (x)"),
        (11, "y = Hardmax <axis=2> (x)"),
        (11, "y = Softmax <axis=-1> (x)"),
        (11, "s = ReduceSum <axes=[1]> (x) y = Squeeze <axes=[1]> (s)"),
        (11, "y, z = Split <axis=3, split=[2, 4]> (x)"),
        (9, "y, z = TopK <k=2> (x)"),
    ],
)
def test_older_opsets_keep_their_own_meaning(opset, body, tmp_path):
    scales = {"up": [1, 1, 2, 3], "down": [1, 1, 0.5, 0.5], "none": []}
    arrays = {name: np.float32(each) for name, each in scales.items() if name in body}
    _agrees(tmp_path, (2, 4, 6), body, opset=opset, **arrays)


def test_open_sizes_need_an_input_shape(tmp_path):
    path = _graph(tmp_path, (3, "W"), "y = Relu(x)")
    assert from_onnx(path, (3, 5)).output_shape == (3, 5)
    with pytest.raises(ValueError, match=re.escape("'x' has rows of (3, ?): give input_shape")):
        from_onnx(path)
    with pytest.raises(ValueError, match=re.escape("expected (3, ?) for 'x', got (4, 5)")):
        from_onnx(path, (4, 5))


@pytest.fixture
def exported(tmp_path):
    model = sparkdl.Model(
        nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten(), nn.Linear(8, 2)), (1, 3, 3)
    )
    to_onnx(model, path := tmp_path / "folder" / "model.onnx")
    return path


def test_a_file_cut_anywhere_is_refused(exported):
    data = exported.read_bytes()
    for length in range(len(data)):
        exported.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"model\.onnx: it is truncated"):
            from_onnx(exported)


def test_a_damaged_byte_gives_a_model_or_a_value_error(exported):
    data, refused = exported.read_bytes(), 0
    for place, value in enumerate(np.random.default_rng(0).integers(0, 256, len(data))):
        exported.write_bytes(data[:place] + bytes([value]) + data[place + 1 :])
        try:
            from_onnx(exported)
        except ValueError:
            refused += 1
    assert refused > len(data) / 3


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "{tmp}/outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "absent"}, "is missing"),
        ({"location": "inside", "offset": "4", "length": "32"}, "truncated: expected 36 bytes"),
        ({"location": "inside", "offset": "-4"}, "not a whole number"),
        ({"location": "inside", "length": "28"}, r"'0.weight' of shape \(2, 1, 2, 2\) is damaged"),
    ],
)
def test_bad_external_data(place, message, exported, tmp_path):
    model = onnx.load(exported)
    tensor = model.graph.initializer[0]
    for file in tmp_path / "outside", exported.with_name("inside"):
        file.write_bytes(tensor.raw_data)
    exported.with_name("link").symlink_to(tmp_path / "outside")
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=value.format(tmp=tmp_path))
    exported.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=message):
        from_onnx(exported)


def test_wrong_arguments(tmp_path):
    with pytest.raises(ValueError, match=r"has no file absent\.onnx"):
        from_onnx(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="path: expected a local file's path"):
        from_onnx(None)
    with pytest.raises(ValueError, match=r"model: expected a sparkdl\.Model"):
        to_onnx(nn.ReLU(), tmp_path / "model.onnx")
