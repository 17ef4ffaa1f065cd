import numpy as np
import pytest

from sparkdl import _checks


@pytest.mark.parametrize("value", [10**400, float("inf"), float("nan"), True, "1", None])
def test_a_number_must_be_finite(value):
    with pytest.raises(ValueError, match="lr: expected a finite number"):
        _checks.number("lr", value)


def test_sizes_may_be_numpy_values():
    assert _checks.sizes("shape", np.array([2, 3])) == (2, 3)
    assert _checks.integers("stride", np.int32(2), 2) == (2, 2)
