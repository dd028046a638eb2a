"""Rows with equal inputs: copies of one example, or just the few combinations that there are."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.ties import LARGEST_GROUP, renumbered

FEWEST_REPEATS, LEAST_SHARE = 3, 0.002


def codes(x: Array) -> Array:
    """Equal for equal rows."""
    hashes = (hash(row.tobytes()) for row in x)
    return renumbered(np.fromiter(hashes, np.int64, len(x)))


def repeats(row_codes: Array) -> int:
    return int(len(row_codes) - row_codes.max() - 1)


def by_chance(x: Array, blocks: list[slice] | None) -> Array:
    """The codes of as many rows that are put together at random from the columns' values.

    With no `blocks` the rows are images, of which no two are equal by chance.
    """
    if blocks is None:
        return np.arange(len(x))
    rng = np.random.default_rng(0)
    return codes(np.hstack([x[rng.permutation(len(x)), block] for block in blocks]))


def are_copies(row_codes: Array, x: Array, blocks: list[slice] | None) -> bool:
    sizes = np.bincount(row_codes)
    if repeats(row_codes) < max(FEWEST_REPEATS, LEAST_SHARE * len(x)):
        return False
    if sizes.max() > max(5, LARGEST_GROUP * len(x)):
        return False
    chance = by_chance(x, blocks)
    return repeats(chance) < len(x) / 2 and _pairs(row_codes) > 2 * _pairs(chance) + FEWEST_REPEATS


def _pairs(row_codes: Array) -> int:
    sizes = np.bincount(row_codes)
    return int((sizes * (sizes - 1)).sum() // 2)
