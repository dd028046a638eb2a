"""Which rows are for training, for validation and for the test."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnist_exp.arrays import Array

TEST, TRAINING = -2, -1


@dataclass(frozen=True)
class Splits:
    roles: Array  # per example: TEST, TRAINING, or the number of the fold that validates on it

    @cached_property
    def folds(self) -> int:
        return int(self.roles.max()) + 1

    def training_rows(self, fold: int) -> Array:
        return _rows((self.roles != TEST) & (self.roles != fold))

    def validation_rows(self, fold: int) -> Array:
        return _rows(self.roles == fold)

    @cached_property
    def train(self) -> Array:
        """The rows that some network trains on, and so that preprocessing is fitted on."""
        return self.learning if self.folds > 1 else self.training_rows(0)

    @cached_property
    def validation(self) -> Array:
        """The rows that trials are scored on, fold after fold."""
        return np.concatenate([self.validation_rows(fold) for fold in range(self.folds)])

    @cached_property
    def test(self) -> Array:
        return _rows(self.roles == TEST)

    @cached_property
    def learning(self) -> Array:
        """All rows outside the test part."""
        return _rows(self.roles != TEST)

    def parts(self) -> dict[str, Array]:
        """As the first fold has them: each row is in one."""
        return {
            "train": self.training_rows(0),
            "validation": self.validation_rows(0),
            "test": self.test,
        }

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(file, roles=self.roles)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Splits | None":
        """None if they are damaged. The settings then draw them again."""
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as file:
                return cls(file["roles"])
        except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError):
            return None


def _rows(chosen: Array) -> Array:
    return np.flatnonzero(chosen).astype(np.int32)
