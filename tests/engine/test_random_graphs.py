import numpy as np
import pytest

from sparkdl.engine import binding
from tests.engine.random_graph import Recipe
from tests.nn.comparison import Expected


@pytest.fixture(autouse=True)
def _dirty_arena(monkeypatch):
    """Every byte of 255 makes NaNs, so a read of memory that no call wrote shows."""
    zeros = binding.aligned_zeros

    def dirty(size, dtype):
        array = zeros(size, dtype)
        array[...] = 255 if array.dtype == np.uint8 else 0
        return array

    monkeypatch.setattr(binding, "aligned_zeros", dirty)


@pytest.mark.parametrize("seed", range(200))
def test_a_random_network_equals_pytorch(seed):
    Expected(Recipe(seed).case(), seed).check("float64")


@pytest.mark.full
def test_many_more_do(isa):
    for seed in range(200, 700):
        Expected(Recipe(seed).case(), seed).check("float64")
