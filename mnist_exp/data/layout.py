"""Settle how the rows are split, from the file's settings and a first look at the data."""

from dataclasses import dataclass, replace

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data import copies, splitting, ties
from mnist_exp.data.reading import Reading
from mnist_exp.data.splits import TEST, Splits
from mnist_exp.data.ties import Tie
from mnist_exp.errors import InputError
from mnist_exp.spec.sweep import NONE, DataSpec

SHARE = 0.1  # of the test part, and of the validation part
FOLDS, MOST_ROWS_FOR_FOLDS = 5, 20_000
TIME_BLOCKS = 10


@dataclass(frozen=True)
class Layout:
    settings: DataSpec  # with nothing left open
    splits: Splits
    units: Array  # per row of the training file; rows of one unit do not count as independent


def settle(
    reading: Reading,
    spec: DataSpec,
    x: Array,
    blocks: list[slice] | None,
    strata: Array,
    time: Tie | None,
    group: Tie | None,
) -> Layout:
    """`x` is the training file as flat inputs; `blocks` has each column's; None for images."""
    notes, origin = reading.notes, reading.train.origin
    units = group.values if group else np.arange(len(x))
    are_together = spec.copies == "together"
    if spec.copies != "apart":
        codes = copies.codes(x)
        if spec.copies is None and copies.are_copies(codes, x, blocks):
            are_together = True
            notes.append(
                f"{copies.repeats(codes):,} rows repeat the inputs of another, so copies stay on "
                "one side of every split (`data.copies`)."
            )
        units = ties.joined(units, codes) if are_together else units

    sizes = _sizes(reading, spec, int(units.max()) + 1, is_table=blocks is not None, time=time)
    seed = spec.split_seed or 0
    if time:
        roles = splitting.by_time(time.values, units, sizes, origin)
        units = _blocks_of_time(time.values, roles)
    else:
        roles = splitting.at_random(strata, units, sizes, seed, origin)
    given = ((reading.validation, 0), (reading.test, TEST))
    roles = np.concatenate([roles, *(np.full(len(f.labels), r, np.int8) for f, r in given if f)])
    if spec.folds is None and sizes.folds > 1:
        notes.append(f"Each trial is scored over {sizes.folds} folds (`data.folds`).")
    settings = replace(
        spec,
        validation=sizes.validation or None,
        split_seed=seed,
        folds=sizes.folds,
        group=group.name if group else NONE,
        time=time.name if time else NONE,
        copies="together" if are_together else "apart",
    )
    return Layout(settings, Splits(roles), units)


def _sizes(
    reading: Reading, spec: DataSpec, units: int, is_table: bool, time: Tie | None
) -> splitting.Sizes:
    test = spec.test if isinstance(spec.test, float) else SHARE
    if reading.test or spec.test == NONE:
        test = 0
    if (spec.folds or 1) > 1 and (time or spec.validation):
        other = "time" if time else "validation"
        raise InputError(f"`data.folds` and `data.{other}` exclude each other. Remove one.")
    has_one_part = time or spec.validation or reading.validation
    is_small = is_table and len(reading.train.labels) <= MOST_ROWS_FOR_FOLDS
    folds = spec.folds or (max(1, min(FOLDS, units - 2)) if is_small and not has_one_part else 1)
    validation = 0 if folds > 1 or reading.validation else spec.validation or SHARE
    return splitting.Sizes(test, validation, folds)


def _blocks_of_time(times: Array, roles: Array) -> Array:
    """Neighbours in time are alike, so an interval resamples whole stretches of the test part."""
    units, test = np.arange(len(times)), np.flatnonzero(roles == TEST)
    ordered = test[np.argsort(times[test], kind="stable")]
    units[ordered] = len(times) + np.arange(len(test)) * TIME_BLOCKS // max(len(test), 1)
    return units
