"""The example that the estimators and the job make for a module, from the columns' types."""

import re

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn

from sparkdl.interop.pytorch.examples import arguments_of, example_for
from sparkdl.model import state_of
from sparkdl.training.inputs.local import LocalSource
from sparkdl.training.inputs.pytorch import imported

FLOAT, INT, BOOL = torch.float32, torch.int64, torch.bool
TABLE, LINEAR, ONE = nn.Embedding(5, 3), nn.Linear(3, 2), nn.Linear(1, 3)
ATTENTION = nn.MultiheadAttention(3, 1, batch_first=True)


def module_of(forward):
    module = nn.ModuleList([TABLE, LINEAR, ONE, ATTENTION])
    module.forward = forward
    return module


def groups(features):
    return [(each,) if isinstance(each, str) else tuple(each) for each in features]


def hub(input_ids=None, past=None, attention_mask=None, **others):
    pass


@pytest.mark.parametrize(
    ("forward", "features", "expected"),
    [
        (lambda x: 0, ["a", "b"], "x=a+b"),
        (lambda x: 0, ["x", "y"], "x=x+y"),
        (lambda x, scale=1: 0, ["a", "b"], "x=a+b"),
        (lambda x, mask=None: 0, ["mask", "a"], "mask=mask x=a"),
        (lambda x, y: 0, [["a", "b"], "c"], "x=a+b y=c"),
        (lambda x, y: 0, ["y", "x"], "y=y x=x"),
        (lambda *x: 0, ["a", "b"], "=a =b"),
        (hub, ["features"], "input_ids=features"),
        (hub, ["attention_mask", "input_ids"], "attention_mask=attention_mask input_ids=input_ids"),
        (hub, ["words", "attention_mask"], "input_ids=words attention_mask=attention_mask"),
        (hub, ["words", "mask"], None),
        (lambda x, y: 0, ["a"], None),
    ],
)
def test_columns_go_to_arguments_by_name_or_in_order(forward, features, expected):
    if expected is None:
        with pytest.raises(ValueError, match="expected a column for each argument"):
            arguments_of(module_of(forward), groups(features))
    else:
        found = arguments_of(module_of(forward), groups(features))
        assert " ".join(f"{x.name}={'+'.join(x.columns)}" for x in found) == expected


def attended(words, mask):
    x = TABLE(words)
    return ATTENTION(x, x, x, key_padding_mask=mask)[0]


@pytest.mark.parametrize("kind", ["float", "int64"])
@pytest.mark.parametrize(
    ("forward", "expected"),
    [
        (lambda x: LINEAR(x), [FLOAT]),
        (lambda x: LINEAR((x - 128) / 128), [FLOAT]),
        (lambda x: LINEAR(x.float()), [FLOAT]),
        (lambda x: TABLE(x), [INT]),
        (lambda ids: TABLE(ids.long()), [INT]),
        (lambda x: LINEAR(x) + TABLE(x[:, 0].long())[:, :2], [FLOAT]),
        (lambda x, mask: TABLE(x) * mask[..., None], [INT, INT]),
        (lambda x, mask: LINEAR(x * 0.5 + mask @ LINEAR.weight.T @ LINEAR.weight), [FLOAT, FLOAT]),
        (attended, [INT, BOOL]),
        (lambda a, b, c: TABLE(a).sum(1) + TABLE(c).sum(1) + b, [INT, FLOAT, INT]),
    ],
)
def test_a_dtype_follows_from_its_use_whatever_the_columns_type(forward, expected, kind):
    module, count = module_of(forward), len(expected)
    arguments = arguments_of(module, groups(f"column {i}" for i in range(count)))
    example = example_for(module, arguments, [kind] * count, [(3,)] * count)
    assert [each.dtype for each in example] == expected


def test_integers_that_are_hashed_stay_exact():
    module = module_of(lambda x: TABLE(x.long() % 5))
    (x,) = example_for(module, arguments_of(module, [("user",)]), ["int64"], [()])
    assert x.dtype == INT


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.city, self.age = nn.Embedding(5, 3), nn.Linear(1, 3)

    def forward(self, age, city, *, member):
        return torch.where(member[:, None], self.city(city), self.age(age))


def test_lone_values_have_no_axis_unless_they_need_one():
    table = pa.table({"city": ["Oslo"], "years": [30], "member": [True]})
    module, source = Mixed(), LocalSource([table])
    features = groups(table.column_names)
    model = imported(module, features, table.schema, None, lambda x: [*map(source.row_shape, x)])
    inputs = [(each.shape, each.integer) for each in state_of(model).graph.inputs]
    assert inputs == [((), True), ((1,), False), ((), True)]
    city, age, member = torch.tensor([1, 2]), torch.tensor([[0.5], [2.5]]), torch.tensor([1, 0])
    expected = module(age, city, member=member.bool()).detach()
    np.testing.assert_allclose(model.predict(city, age, member), expected, atol=1e-6)
    with pytest.raises(ValueError, match="input shape: expected one for each of 3 inputs"):
        imported(module, features, table.schema, [1], None)


def test_rows_that_do_not_fit_are_named_with_the_line_and_the_remedy():
    module = module_of(lambda x: LINEAR(x))
    line = f"{__file__}:{module.forward.__code__.co_firstlineno}"
    message = re.escape(f"{line}: rows of float32 (4,) fail with RuntimeError: mat1 and mat2")
    with pytest.raises(ValueError, match=f"(?s){message}.*give the shape of a row"):
        example_for(module, arguments_of(module, [("x",)]), ["float"], [(4,)])


def test_making_an_example_leaves_the_modules_modes_as_they_were():
    module = nn.Sequential(nn.Linear(3, 2), nn.Dropout(), nn.Dropout().eval())
    example_for(module, arguments_of(module, [("x",)]), ["float"], [(3,)])
    assert [each.training for each in module.modules()] == [True, True, True, False]
