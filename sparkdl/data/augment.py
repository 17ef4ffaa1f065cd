"""Random flips and crops of a batch of images."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparkdl.data.fields import Augment


def augment(batch: NDArray[Any], how: Augment, draws: NDArray[Any], fill: int) -> None:
    """Changes (N, C, H, W) or (N, H, W) in place. Row n's draws, in [0, 1), are flip, top, left."""
    images = batch if batch.ndim == 4 else batch[:, None]
    if how.flip:
        flipped = np.flatnonzero(draws[:, 0] < 0.5)
        images[flipped] = images[flipped][..., ::-1]
    if pad := how.pad:
        rows, channels, height, width = images.shape
        padded = np.full((rows, channels, height + 2 * pad, width + 2 * pad), fill, images.dtype)
        padded[:, :, pad:-pad, pad:-pad] = images
        top, left = (draws[:, 1:3] * (2 * pad + 1)).astype(np.intp).T
        crops = sliding_window_view(padded, (channels, height, width), axis=(1, 2, 3))
        images[...] = crops[np.arange(rows), 0, top, left]
