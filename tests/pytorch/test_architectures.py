import pytest

from tests.pytorch.architectures import ARCHITECTURES
from tests.pytorch.comparison import check

QUICK = ("distilbert", "tagger", "unet", "two_towers")


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.full) for x in ARCHITECTURES]
)
def test_it_equals_pytorch(name, tmp_path):
    # Llama's own code computes its norms and rotations in float32, whatever the module's dtype.
    check(*ARCHITECTURES[name], tmp_path, 1e-6 if name == "llama" else 1e-9)
