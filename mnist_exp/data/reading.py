"""Data as the readers give it, and the limits on its size."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mnist_exp.arrays import Array
from mnist_exp.errors import InputError

if TYPE_CHECKING:
    from mnist_exp.portable.cells import Table

MAX_VALUES = 2_000_000_000  # examples times inputs; 600,000 MNIST images are a quarter of it
MAX_BYTES = 4 * 2**30  # of one file, unpacked
MAX_CLASSES = 1000
MAX_COLUMNS = 100_000


def check_size(origin: object, values: int = 0, size: int = 0) -> None:
    if values > MAX_VALUES or size > MAX_BYTES:
        found = f"{values:,} values" if values > MAX_VALUES else f"{size / 2**30:,.1f} GB"
        raise InputError(
            f"{origin}: holds {found}; the limit is {MAX_VALUES:,} values and "
            f"{MAX_BYTES // 2**30} GB unpacked. Use a sample, or check that it is not damaged."
        )


@dataclass(frozen=True)
class Examples:
    """One file's worth. `x` is (examples, ...) numbers, or a whole table, not encoded yet."""

    x: "Array | Table"
    labels: Array
    origin: str
    folders: Array | None = None  # of pictures: each one's subfolder within its class's folder
    files: Array | None = None  # of pictures: each one's path, from the data's folder on


@dataclass
class Reading:
    train: Examples
    test: Examples | None = None
    notes: list[str] = field(default_factory=list)  # what the user should know
    columns: dict[str, str] = field(default_factory=dict)  # how each is read; empty for an input
    label: str | None = None
    id: str | None = None
    decimal: str | None = None
    validation: Examples | None = None
    transposed: bool | None = None  # of IDX files
    white: float | None = None  # of pictures with more than 8 bits

    def files(self) -> list[Examples]:
        return [file for file in (self.train, self.validation, self.test) if file]
