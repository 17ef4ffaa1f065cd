import pytest

from tests.pytorch.comparison import check
from tests.pytorch.unseen import fifth, first, fourth, second, third

pytestmark = pytest.mark.full

UNSEEN = first.ROUND | second.ROUND | third.ROUND | fourth.ROUND | fifth.ROUND
# Their own code computes some steps in float32, whatever the module's dtype.
PARTLY_FLOAT32 = ("t5", "modernbert", "mamba", "dinov2", "qwen3", "gemma2")
REFUSED = {
    "xlnet": "output 1: expected an output with the batch on its first axis",
    "bloom": "GeLUFunction, an autograd.Function with its own backward",
}


@pytest.mark.parametrize("name", [name for name in UNSEEN if name not in REFUSED])
def test_it_equals_pytorch(name, tmp_path):
    check(*UNSEEN[name], tmp_path, 1e-6 if name in PARTLY_FLOAT32 else 1e-9)


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_the_cause(name, tmp_path):
    with pytest.raises(ValueError, match=REFUSED[name]):
        check(*UNSEEN[name], tmp_path)
