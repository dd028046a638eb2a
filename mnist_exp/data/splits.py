"""Which rows are for training, for validation and for the test."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.errors import InputError
from mnist_exp.spec.sweep import DataSpec

TEST_SHARE = VALIDATION_SHARE = 0.1
TEST, TRAINING = -2, -1


@dataclass(frozen=True)
class Splits:
    roles: Array  # per example: TEST, TRAINING, or the number of the fold that validates on it

    @cached_property
    def train(self) -> Array:
        return self._rows(self.roles == TRAINING)

    @cached_property
    def validation(self) -> Array:
        return self._rows(self.roles >= 0)

    @cached_property
    def test(self) -> Array:
        return self._rows(self.roles == TEST)

    @cached_property
    def learning(self) -> Array:
        """All rows outside the test part."""
        return self._rows(self.roles != TEST)

    def parts(self) -> dict[str, Array]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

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

    @staticmethod
    def _rows(chosen: Array) -> Array:
        return np.flatnonzero(chosen).astype(np.int32)


def draw(strata: Array, given_test: int, spec: DataSpec, origin: str) -> Splits:
    """`strata` is of the training file. The `given_test` rows of a test file come after them."""
    assert spec.validation is not None
    rng = np.random.default_rng(spec.split_seed)
    roles = np.full(len(strata) + given_test, TEST, np.int8)
    rows = np.arange(len(strata))
    if not given_test:
        rows, _ = take(strata, rows, round(TEST_SHARE * len(rows)), rng)
    size = round(spec.validation * len(rows)) if spec.validation < 1 else int(spec.validation)
    if size > len(rows) - strata.max() - 1:
        raise InputError(
            f"`data.validation` asks for {size:,} of the {len(rows):,} examples in {origin}, "
            "which leaves too few to train on. Try --set data.validation=0.1."
        )
    train, validation = take(strata, rows, size, rng)
    roles[train], roles[validation] = TRAINING, 0
    return Splits(roles)


def take(strata: Array, rows: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Take `size` of `rows` in the strata's proportions; returns (rest, taken), in file order.

    Every stratum keeps at least one row on each side, which can move the size a little.
    """
    counts = np.bincount(strata[rows])
    exact = counts * size / len(rows)
    quotas = np.floor(exact).astype(int)
    quotas[np.argsort(quotas - exact, kind="stable")[: size - quotas.sum()]] += 1
    quotas = np.clip(quotas, 1, counts - 1)
    shuffled = rng.permutation(rows)
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    rank = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    taken = rank < np.repeat(quotas, counts)
    return np.sort(by_stratum[~taken]), np.sort(by_stratum[taken])
