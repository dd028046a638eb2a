"""Draw the splits. A *unit* is a set of rows that stays on one side: a group, or a single row.

best.yaml holds only the settings, so the same settings must draw the same rows in every release.
That, and the second that importing it takes, is why scikit-learn's splitters are not used.
"""

from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.splits import TEST, TRAINING
from mnist_exp.errors import InputError


@dataclass(frozen=True)
class Sizes:
    test: float  # a share; 0 draws none
    validation: float  # a share, or a count of rows; 0 draws none
    folds: int


def at_random(strata: Array, units: Array, sizes: Sizes, seed: int, origin: str) -> Array:
    """Each row's role, with every stratum at its share in each part."""
    rng = np.random.default_rng(seed)
    # A unit counts for the rarest stratum in it, which is the one that most needs spreading.
    rarest_last = np.argsort(-np.bincount(strata)[strata], kind="stable")
    kinds = np.zeros(units.max() + 1, int)
    kinds[units[rarest_last]] = strata[rarest_last]
    if len(kinds) < min(len(strata), 3 * (kinds.max() + 1)):
        kinds[:] = 0  # too few groups to give each stratum to each part
    if len(kinds) < 1 + max(sizes.folds, 1) + (sizes.test > 0) - (sizes.folds > 1):
        raise InputError(
            f"{origin}: its rows form only {len(kinds)} groups, too few for these parts. "
            "Lower `data.folds`, or set `data.group` to `none` and `data.copies` to `apart`."
        )
    roles, left = np.full(len(kinds), TEST, np.int8), np.arange(len(kinds))
    if sizes.test:
        left, _ = take(kinds, left, round(sizes.test * len(left)), rng)
    roles[left] = TRAINING
    if sizes.folds > 1:
        shuffled = rng.permutation(left)
        dealt = shuffled[np.argsort(kinds[shuffled], kind="stable")]
        roles[dealt] = np.arange(len(dealt)) % sizes.folds
    elif sizes.validation:
        rows = int(np.count_nonzero(roles[units] == TRAINING))
        wanted = _count(sizes.validation, rows, rows - strata.max() - 1, origin)
        roles[take(kinds, left, round(wanted * len(left) / rows), rng)[1]] = 0
    return roles[units]


def by_time(times: Array, units: Array, sizes: Sizes, origin: str) -> Array:
    """Each row's role: training, then validation, then the test. Equal times stay together."""
    begins = np.full(units.max() + 1, np.inf)
    np.minimum.at(begins, units, times)
    moments, moment_of, counts = np.unique(begins[units], return_inverse=True, return_counts=True)
    if len(moments) < 3:
        raise InputError(f"{origin}: has under three different times. Set `data.time` to `none`.")
    before = np.cumsum(counts) - counts  # rows before each moment

    def cut(rows_before: float, latest: int, earliest: int) -> int:
        return int(np.clip(np.abs(before - rows_before).argmin(), earliest, latest))

    test = cut((1 - sizes.test) * len(times), len(moments) - 1, 2) if sizes.test else len(moments)
    rows = int(counts[:test].sum())
    wanted = _count(sizes.validation, rows, rows - 2, origin)
    validation = cut(rows - wanted, test - 1, 1) if wanted else test
    return np.select([moment_of >= test, moment_of >= validation], [TEST, 0], TRAINING).astype(
        np.int8
    )


def _count(validation: float, rows: int, most: int, origin: str) -> int:
    count = round(validation * rows) if validation < 1 else int(validation)
    if count > most:
        raise InputError(
            f"`data.validation` asks for {count:,} of the {rows:,} examples in {origin}, "
            "which leaves too few to train on. Try --set data.validation=0.1."
        )
    return max(count, 1) if validation else 0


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
