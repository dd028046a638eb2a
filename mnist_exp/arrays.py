"""NumPy arrays as the rest of the package names and shares them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensor = Any  # of TensorFlow or Keras, which only workers import
Weights = dict[str, Array]  # a network's, by the name of each part
ALIGNMENT = 64  # TensorFlow reads memory in place only on this boundary


def aligned(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.writeable and array.ctypes.data % ALIGNMENT == 0:
        return array
    copy = empty_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def empty_aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def thinned(array: Array, most: int) -> Array:
    """At most so many of its rows, evenly spaced."""
    return array[:: math.ceil(len(array) / most)]


def chunks(rows: Array, width: int) -> list[Array]:
    """Rows, or their indices, about a million values at a time: so no whole copy is made."""
    size = max(1, 2**20 // width)
    return [rows[start : start + size] for start in range(0, len(rows), size)]
