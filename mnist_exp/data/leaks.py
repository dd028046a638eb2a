"""Columns that give the label away."""

import numpy as np

from mnist_exp.arrays import Array

FEWEST_ROWS, MOST_ROWS = 20, 2000
LINEAR = 0.9999  # correlation; a copy may be rounded
NEARLY = 0.05  # of the error of guessing


def as_one_value(x: Array) -> Array:
    """A column's inputs as one number per row, equal where they are equal."""
    if x.shape[1] == 1:
        return x[:, 0]
    # A flag or a category adds a fraction that no sum of the others can give.
    return x @ np.concatenate([[1], np.pi * np.arange(1, x.shape[1])])


def sample(rows: Array) -> Array:
    """In a random order, so that among equal values the neighbours are random too."""
    return np.random.default_rng(0).permutation(rows)[:MOST_ROWS]


def is_the_label(values: Array, y: Array, is_quantity: bool) -> bool:
    """One value per class, or a linear copy of a target."""
    if len(y) < FEWEST_ROWS or not np.ptp(values) or not np.ptp(y):
        return False
    if is_quantity:
        return abs(np.corrcoef(values, y)[0, 1]) > LINEAR
    classes, first, inverse = np.unique(y, return_index=True, return_inverse=True)
    of_class = values[first]
    return bool((values == of_class[inverse]).all()) and len(set(of_class)) == len(classes)


def nearly_gives(values: Array, y: Array, is_quantity: bool) -> bool:
    """Whether rows that are neighbours by this one value almost always agree on the label."""
    if len(y) < 2 * FEWEST_ROWS:
        return False
    ordered = y[np.argsort(values, kind="stable")]
    if is_quantity:  # by rank, which a few large targets cannot sway
        ranks = np.searchsorted(np.sort(y), ordered)
        return bool(np.mean(np.diff(ranks) ** 2) < NEARLY / 5 * 2 * ranks.var())
    counts = np.bincount(y)
    # Even a perfect column changes class once between each two of them.
    changes = np.count_nonzero(np.diff(ordered)) - (np.count_nonzero(counts) - 1)
    return bool(changes / len(y) < NEARLY * (1 - np.sum((counts / len(y)) ** 2)))
