import os
import shlex
from subprocess import PIPE, Popen

import pytest

from sparkdl import _kernels
from tests.kernels.foreign import Foreign


@pytest.fixture(scope="session")
def machine():
    """This build's kernels, or those of the command that kernels/check-aarch64 names."""
    command = os.environ.get("SPARKDL_TEST_KERNELS")
    if not command:
        yield _kernels
        return
    with Popen(shlex.split(command), stdin=PIPE, stdout=PIPE) as process:
        yield Foreign(process)
