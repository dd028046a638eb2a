"""NumPy arrays as the rest of the package names and shares them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ALIGNMENT = 64  # TensorFlow reads memory in place only on this boundary


def aligned(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.writeable and array.ctypes.data % ALIGNMENT == 0:
        return array
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def chunks(rows: Array, width: int) -> list[Array]:
    """Row indices in runs of about a million values, so that no whole copy is ever made."""
    size = max(1, 2**20 // width)
    return [rows[start : start + size] for start in range(0, len(rows), size)]
