import pytest

from sparkdl import _kernels


@pytest.fixture(scope="session")
def machine():
    return _kernels
