"""The cases of a family are imported as one module, since an export takes seconds."""

from functools import cache, partial
from unittest import mock

import numpy as np
import pytest
import torch

import sparkdl
from sparkdl.interop.pytorch.exporting import tensors_in
from sparkdl.interop.pytorch.operators import OPERATORS, operator_named
from sparkdl.interop.pytorch.operators.complex_numbers import ON_COMPLEX
from tests.pytorch import cases
from tests.pytorch.comparison import arrays, assert_close

QUICK = ("MOVEMENT",)
FAMILIES = {
    family: [
        (name, partial(case, operator_named(name)) if name else case)
        for names, case in lines
        for name in names.split() or [""]
    ]
    for family, lines in vars(cases).items()
    if family.isupper() and isinstance(lines, list)
}
# PyTorch never leaves these to the table: all that they take is constant, and so folded.
FOLDED = ("scalar_tensor",)


def listed(families):
    for family in families:
        marks = [pytest.mark.full] * (family not in QUICK)
        for i, (name, _) in enumerate(FAMILIES[family]):
            yield pytest.param(family, i, id=f"{family.lower()}-{i}-{name}", marks=marks)


def real(x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


class Family(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        self.family = family
        self.weights = torch.nn.Parameter(torch.randn(200, dtype=torch.float64))

    def forward(self, *inputs):
        given = inputs[0] if self.family == "RANDOM" else cases.Operands(self.weights, *inputs)
        return [[*map(real, tensors_in(case(given)))] for _, case in FAMILIES[self.family]]


@cache
def imported(family):
    """The module, and its model with the entries that were used for it, or else the error."""
    torch.manual_seed(0)
    module, table = Family(family), ON_COMPLEX if family == "COMPLEX" else OPERATORS
    spies = {name: mock.Mock(side_effect=entry) for name, entry in table.items()}
    example = torch.full((1, 8), 0.3).double() if family == "RANDOM" else cases.draw(1)
    with mock.patch.dict(table, spies):
        try:
            model = sparkdl.from_torch(module, example)
        except ValueError as error:
            return error
    return module, model, {name for name, spy in spies.items() if spy.called}


def run(family, i, batch):
    """Ours and PyTorch's results of one case, and their places among the model's outputs."""
    if isinstance(found := imported(family), ValueError):
        pytest.fail(str(found), pytrace=False)
    module, model, used = found
    assert FAMILIES[family][i][0] in {"", *FOLDED, *used}
    theirs, ours = module(*batch), model.forward(*arrays(batch))
    first = sum(map(len, theirs[:i]))
    return module, model, ours, dict(enumerate(theirs[i], first))


def test_every_entry_has_a_case():
    names = {family: {name for name, _ in each} - {""} for family, each in FAMILIES.items()}
    assert names.pop("COMPLEX") == ON_COMPLEX.keys()
    assert set().union(*names.values()) == OPERATORS.keys()


@pytest.mark.parametrize(("family", "i"), list(listed(x for x in FAMILIES if x != "RANDOM")))
def test_values_and_gradients_are_pytorchs(family, i):
    torch.manual_seed(i)
    batch = [x.requires_grad_(x.is_floating_point()) for x in cases.draw(2)]
    module, model, ours, theirs = run(family, i, batch)
    seeds, wanted = [np.zeros(y.shape) for y in ours], [module.weights, *batch[:3]]
    total = sum(0 * x.sum() for x in wanted)
    for place, expected in theirs.items():
        assert_close(ours[place], expected, f"output {place - min(theirs)}", 1e-10)
        seed = torch.randn(expected.shape, dtype=torch.float64)
        seeds[place], total = seed.numpy(), total + (expected * seed).sum()
    model.zero_grad()
    *of_inputs, _ = model.backward(seeds)
    gradients = model.gradients()["weights"], *of_inputs
    expected = torch.autograd.grad(total, wanted)
    for name, *pair in zip(("weights", "x", "y", "image"), gradients, expected, strict=True):
        # PyTorch's slope for this one is a sixth in float32.
        tolerance = 1e-7 if FAMILIES[family][i][0] == "hardsigmoid" else 1e-10
        assert_close(*pair, f"gradient of {name}", tolerance)


@pytest.mark.parametrize(("family", "i"), list(listed(["RANDOM"])))
def test_draws_have_pytorchs_distribution(family, i):
    """By the Kolmogorov-Smirnov distance, which chance takes past 0.03 once in a million."""
    torch.manual_seed(i)
    _, _, ours, theirs = run(family, i, [torch.full((4096, 8), 0.3).double()])
    for place, expected in theirs.items():
        both = [np.sort(np.array(x.tolist()).round(6), None) for x in (ours[place], expected)]
        a, b = (np.searchsorted(x, np.concatenate(both), "right") / x.size for x in both)
        assert np.abs(a - b).max() < 0.03
