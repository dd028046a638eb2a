"""Whether examples are images, and of what shape."""

import math

import numpy as np

from mnist_exp.arrays import Array, thinned

SHORTEST_SIDE = 8


def _has_one_scale(x: Array) -> bool:
    """Pixels share a scale. Steps of a series by sensors, say, do not, or are few on one side."""
    ranges = np.ptp(thinned(x, 1000), axis=0)
    lines = ranges.max(0), ranges.max(1)
    is_even = all(each.max() <= 3 * np.quantile(each, 0.25) for each in lines)
    return is_even and min(x.shape[1:]) >= SHORTEST_SIDE


def holds_bytes(x: Array) -> bool:
    """Whether the values use the scale of 8-bit pixels, whatever their type."""
    if not (x.min() >= 0 and 63 < x.max() <= 255):
        return False
    return x.dtype == np.uint8 or np.array_equal(x, x.astype(np.uint8))


def image_shape(x: Array, is_8bit: bool) -> list[int] | None:
    """(height, width, channels). Flat rows count if they are bytes and fill a square."""
    shape = x.shape[1:]
    if len(shape) == 3 and shape[2] in (1, 3):
        return list(shape)
    if len(shape) == 2:
        return [*shape, 1] if is_8bit or _has_one_scale(x) else None
    for channels in (1, 3):
        side = math.isqrt(math.prod(shape) // channels)
        if is_8bit and side >= SHORTEST_SIDE and side * side * channels == math.prod(shape):
            return [side, side, channels]
    return None
