"""Data as the readers give it, and as training takes it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mnist_exp.errors import InputError

if TYPE_CHECKING:
    from mnist_exp.portable.cells import Table

Array = NDArray[Any]

MAX_VALUES = 2_000_000_000  # examples times inputs; 600,000 MNIST images are a quarter of it
MAX_BYTES = 4 * 2**30  # of one file, unpacked
MAX_CLASSES = 1000
ALIGNMENT = 64  # TensorFlow reads memory in place only on this boundary


def check_size(origin: object, values: int = 0, size: int = 0) -> None:
    if values > MAX_VALUES or size > MAX_BYTES:
        found = f"{values:,} values" if values > MAX_VALUES else f"{size / 2**30:,.1f} GB"
        raise InputError(
            f"{origin}: holds {found}; the limit is {MAX_VALUES:,} values and "
            f"{MAX_BYTES // 2**30} GB unpacked. Use a sample, or check that it is not damaged."
        )


def aligned(array: Array) -> Array:
    flags = array.flags
    if flags.c_contiguous and flags.writeable and array.ctypes.data % ALIGNMENT == 0:
        return array
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Examples:
    """One file's worth. `x` is (examples, ...) numbers, or a table that is not encoded yet."""

    x: "Array | Table"
    labels: Array
    origin: str


@dataclass
class Reading:
    train: Examples
    test: Examples | None = None
    notes: list[str] = field(default_factory=list)  # what the user should know
    columns: dict[str, str] = field(default_factory=dict)  # how each left-out column was read
    label: str | None = None
    id: str | None = None
    decimal: str | None = None


@dataclass
class Part:
    x: Array  # (examples, used inputs): uint8 for 8-bit images, else float32
    y: Array  # (examples,) int32 class indices

    def __setstate__(self, state: dict[str, Array]) -> None:
        # Aligning as the data arrives lets all of a host's workers share one copy.
        self.x, self.y = aligned(state["x"]), aligned(state["y"])


@dataclass(frozen=True)
class Dataset:
    train: Part
    validation: Part
    test: Part
    classes: int
    used: Array  # (inputs,) bool: an input that never varies in training is left out of the parts
    constants: Array  # (inputs,) the value of each such input
    mean: Array  # (used inputs,) of the training part, for `scaling: standard`
    deviation: Array
    digest: str

    @property
    def is_8bit(self) -> bool:
        return bool(self.train.x.dtype == np.uint8)

    def counts(self, part: Part) -> Array:
        """Examples per class."""
        return np.bincount(part.y, minlength=self.classes)

    def scaling(self, kind: str) -> tuple[Array, Array]:
        """The offset and factor, per used input, of `(x - offset) * factor`.

        Under `root`, x is the square root of the pixel.
        """
        if kind == "root":
            return self._root_scaling
        if kind == "standard":
            return self.mean, 1 / self.deviation
        return np.zeros_like(self.mean), np.full_like(self.mean, 1 / 255 if kind == "unit" else 1)

    @cached_property
    def _root_scaling(self) -> tuple[Array, Array]:
        x, roots = self.train.x, np.sqrt(np.arange(256))
        sums = (roots[x[start : start + 1024]].sum(0) for start in range(0, len(x), 1024))
        mean = sum(sums) / len(x)
        variance = np.mean(x.mean(0) - np.square(mean))
        return np.asarray(mean, np.float32), np.full_like(self.mean, variance**-0.5)

    def whole_rows(self, x: Array) -> Array:
        rows = np.tile(self.constants, (len(x), 1))
        rows[:, self.used] = x
        return rows
