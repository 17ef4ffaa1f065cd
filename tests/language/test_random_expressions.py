import functools

import pytest

from sparkdl import _kernels
from sparkdl.engine import compiler, fusion
from tests.language.random_expression import random_case
from tests.nn.comparison import Expected

SETS = _kernels.instruction_sets()


@pytest.mark.parametrize("seed", range(100))
def test_equals_pytorch_fused_and_unfused(seed, monkeypatch):
    """In float64, since float32's rounding would tip a comparison now and then."""
    monkeypatch.setenv("SPARKDL_ISA", SETS[seed % len(SETS)])
    expected = Expected(random_case(seed))
    expected.check("float64")
    monkeypatch.setattr(compiler, "fuse", functools.partial(fusion.fuse, apart=True))
    expected.check("float64")
