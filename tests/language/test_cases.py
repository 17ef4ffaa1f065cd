"""Every case in `cases/` meets every check."""

import functools
import itertools
import sys

import numpy as np
import pytest

import sparkdl
from sparkdl import ops
from sparkdl.language.tensor import FUNCTIONS, Tensor
from tests.conftest import ROOT
from tests.language.case import Formula
from tests.language.cases import CASES
from tests.language.comparison import Expected
from tests.nn.comparison import backward, listed

TIES = [-2, -1, -0.5, 0, 0, 0.5, 1, 2, 2.5]
EDGES = [*TIES, -0.0, np.inf, -np.inf, np.nan]
CASTS = {"float": lambda x: x, "int64": lambda x: x.long(), "bool": lambda x: x > 0}

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def drawn(case, rows, values=None):
    random = np.random.default_rng(rows)
    return [
        random.choice(values, shape) if values and free else each.draw(random, shape)
        for each, free in zip(case.inputs, case.free, strict=True)
        for shape in [(rows, *each.shape)]
    ]


@functools.cache
def expectations(case, dtype):
    kinds = {"normal": None, "ties": TIES} | ({} if case.finite else {"edges": EDGES})
    return {kind: Expected(case.forward, drawn(case, 7, kinds[kind]), dtype) for kind in kinds}


@every_case
def test_equals_pytorch(case, isa):
    for dtype in "float64", "float32":
        model = case.model(dtype)
        for kind, expected in expectations(case, dtype).items():
            expected.check(model, f"{dtype} {kind}", not (case.loose and kind == "edges"))


@every_case
def test_integers_and_bools_equal_pytorch(case):
    """Each mix of dtypes for the first two inputs, if PyTorch takes it."""
    inputs = drawn(case, 3, [-7, -3, -2, -1, 0.5, 1, 2, 3, 4])
    mixes = itertools.product(*(CASTS if free else ["float"] for free in case.free[:2]))
    for mix in list(mixes)[1:]:

        def forward(ops, *given, mix=mix):
            cast = [CASTS[dtype](x) for dtype, x in zip(mix, given, strict=False)]
            return case.forward(ops, *cast, *given[2:])

        try:
            expected = Expected(forward, inputs, "float64")
        except (RuntimeError, TypeError):
            continue
        expected.check(Formula(forward, *case.inputs).model(), " and ".join(mix))


@every_case
def test_a_loaded_model_gives_the_same_bits_for_one_row(case, tmp_path):
    expected, model = Expected(case.forward, drawn(case, 1), "float32"), case.model("float32")
    model.save(tmp_path)
    expected.check(loaded := sparkdl.load(tmp_path))
    results = [
        (listed(each.forward(*expected.inputs)), backward(each, expected.seeds))
        for each in (model, loaded)
    ]
    np.testing.assert_equal(*results)


def public_methods():
    refusing = {"__bool__", "__float__", "__int__", "__array__", "__getattr__"}
    return {
        name: member
        for name, member in vars(Tensor).items()
        if callable(member) or isinstance(member, property)
        if name.endswith("__") or not name.startswith("_")
        if name not in {*refusing, "__init__", "__hash__", "__repr__"}
    }


def test_every_name_has_a_case(monkeypatch):
    """A name counts if a case calls it itself, as a function or as a method."""
    unused = {*FUNCTIONS, *public_methods()}

    def noting(name, body):
        if isinstance(body, property):
            return property(noting(name, body.fget))

        def noted(*arguments, **keywords):
            if sys._getframe(1).f_globals["__name__"].startswith("tests.language.cases"):
                unused.discard(name)
            return body(*arguments, **keywords)

        return noted

    for owner, members in (ops, FUNCTIONS), (Tensor, public_methods()):
        for name, body in members.items():
            monkeypatch.setattr(owner, name, noting(name, body))
    for case in CASES.values():
        case.model()
    assert not unused


def test_the_manual_lists_every_name():
    page = (ROOT / "docs" / "language.md").read_text("utf-8")
    names = [name for name in (*FUNCTIONS, *public_methods()) if not name.startswith("_")]
    assert [name for name in names if f"`{name}`" not in page] == []
