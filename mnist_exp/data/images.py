"""Whether examples are images, and of what shape."""

import math

import numpy as np

from mnist_exp.arrays import Array


def holds_bytes(x: Array) -> bool:
    """Whether the values use the scale of 8-bit pixels, whatever their type."""
    if not (x.min() >= 0 and 63 < x.max() <= 255):
        return False
    return x.dtype == np.uint8 or np.array_equal(x, x.astype(np.uint8))


def image_shape(shape: tuple[int, ...], is_8bit: bool) -> list[int] | None:
    """(height, width, channels). Flat rows count if they are bytes and fill a square."""
    if len(shape) == 2:
        return [*shape, 1]
    if len(shape) == 3 and shape[2] in (1, 3):
        return list(shape)
    for channels in (1, 3):
        side = math.isqrt(math.prod(shape) // channels)
        if is_8bit and side >= 8 and side * side * channels == math.prod(shape):
            return [side, side, channels]
    return None
