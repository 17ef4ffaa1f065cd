"""Means and deviations by channel, measured in pieces and then pooled."""

import numpy as np

from sparkdl.graph import Array


def moments_of(batch: Array, weight: Array | None) -> Array:
    """Each channel's total weight, mean and deviation, as three rows."""
    values = batch.reshape(*batch.shape[:2], -1).astype(np.float64)
    weight = np.ones(len(values)) if weight is None else weight.astype(np.float64)
    total = weight.sum() * values.shape[2]
    shares = weight / total
    # About a value of their own, so that a constant channel gets a deviation of exactly zero.
    origin = values[weight.argmax(), :, 0].copy()
    values -= origin[:, None]
    mean = np.einsum("r,rcv->c", shares, values)
    values -= mean[:, None]
    # Scaled to 1 at most, since the square of a double may be too large or too small for one.
    scale = np.maximum(values.max(axis=(0, 2)), -values.min(axis=(0, 2)))
    values /= np.where(scale > 0, scale, 1)[:, None]
    deviation = scale * np.sqrt(np.einsum("r,rcv->c", shares, np.square(values, out=values)))
    return np.stack([np.full_like(mean, total), origin + mean, deviation])


def pooled(a: Array | None, b: Array) -> Array:
    if a is None:
        return b
    total, gap = a[0] + b[0], b[1] - a[1]
    p, q = a[0, 0] / total[0], b[0, 0] / total[0]
    within = np.hypot(a[2] * p**0.5, b[2] * q**0.5)
    return np.stack([total, a[1] + gap * q, np.hypot(within, gap * (p * q) ** 0.5)])
