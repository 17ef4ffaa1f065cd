"""What cannot change a result, settled so that it does not stop an export."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode


@contextmanager
def without_shortcuts() -> Iterator[None]:
    """PyTorch's transformer layers have a fused path for inference, and look at a mask's values
    to see if it is causal. Its distributions check their arguments."""
    hinted = "torch.nn.modules.transformer._detect_is_causal_mask"
    with (
        mock.patch("torch.backends.mha._is_fastpath_enabled", False),
        mock.patch(hinted, lambda mask, is_causal=None, size=None: is_causal is True),
        mock.patch("torch.distributions.Distribution._validate_args", False),
    ):
        yield


class Shortcuts(TorchFunctionMode):  # type: ignore[misc]
    """`if torch.rand([]) < rate` is how layers are skipped at random, and the rate is mostly 0.
    And an input that is asked for gradients may have them already."""

    _drawn: torch.Tensor | None = None

    def __torch_function__(
        self, function: Callable[..., Any], _: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == torch.Tensor.requires_grad.__set__ and args[0].requires_grad == args[1]:
            return None
        asked = function in (torch.Tensor.lt, torch.Tensor.__lt__) and args[0] is self._drawn
        if asked and isinstance(args[-1], int | float) and args[-1] <= 0 and not args[0]._version:
            return torch.tensor(False).view(args[0].shape)
        result = function(*args, **kwargs or {})
        if function is torch.rand and result.shape in ((), (1,)):
            self._drawn = result
        return result
