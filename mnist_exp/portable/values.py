"""A column's cells as its description says to read them. No cell's value depends on another's."""

from typing import Any

import numpy as np
import pandas as pd

from .cells import Cells, Table
from .predictor import CategoryColumn, DateColumn, NumberColumn

TRUTH = dict.fromkeys(("yes", "y", "t", "1"), "yes") | dict.fromkeys(("no", "n", "f", "0"), "no")
UNKNOWN = -1


def is_truth(words: Any) -> bool:
    """Whether these are spellings of yes and no, gaps aside. `Cells.words` folds true/false."""
    return {TRUTH.get(word) for word in words if word} == {"yes", "no"}


def places(cells: Cells, column: CategoryColumn) -> Any:
    """Per row, the index of its value among the column's, or UNKNOWN."""
    words, known = cells.words.mask(cells.words.isin(column.missing), ""), column.values
    found = pd.Index(known).get_indexer(words)
    spellings = {}
    if is_truth(known):
        spellings = {TRUTH[value]: place for place, value in enumerate(known) if value}
        words = words.map(TRUTH)
    elif cells.is_typed:  # whoever typed the column made 7 of 007
        numbers = pd.to_numeric(pd.Series(known), errors="coerce")
        spellings = {number: place for place, number in numbers.dropna().items()}
        words = pd.to_numeric(cells.texts, errors="coerce")
    respelled = words.map(spellings).fillna(UNKNOWN).to_numpy(int)
    return np.where(found == UNKNOWN, respelled, found)[cells.codes]


def measurements(table: Table, cells: Cells, column: NumberColumn) -> Any:
    """Per row, with NaN in the gaps."""
    if isinstance(column, DateColumn):
        return table.days(cells, column.day_first, column.missing)
    if cells.is_typed or column.decimal is None:
        values = table.numbers(cells, column.missing)
    else:
        values = table.checked(cells, _as_in_training(table, cells, column), column.missing)
    return without_markers(values, column.missing)


def without_markers(numbers: Any, missing: list[str]) -> Any:
    if not missing:
        return numbers
    markers = pd.to_numeric(pd.Series(missing), errors="coerce")
    return np.where(np.isin(numbers, markers), np.nan, numbers)


def _as_in_training(table: Table, cells: Cells, column: NumberColumn) -> Any:
    """Per distinct text. One that only the other decimal mark can read is read by that."""
    decimal = table.decimal or str(column.decimal)
    own, other = cells.readings[decimal], cells.readings["comma" if decimal == "point" else "point"]
    values = np.where(np.isnan(own), other, own)
    if (column.low, column.high, column.is_whole) == (0, 1, True):
        truth = cells.words.map(TRUTH).map({"yes": 1.0, "no": 0.0}).to_numpy(float)
        values = np.where(np.isnan(values), truth, values)
    # Training saw no thousands marks, so in `1,234` the other decimal mark is as likely.
    unclear = np.abs(own) > np.abs(other)
    if table.decimal or column.is_grouped or not unclear.any():
        return values
    assert column.low is not None and column.high is not None
    reach = 10 * max(abs(column.low), abs(column.high))
    is_fraction = unclear & (np.abs(own) > reach)
    could_be_fraction = not column.is_whole and column.low < 1000
    if could_be_fraction and (unclear & ~is_fraction).any():
        problem = "may have a decimal mark or a thousands mark. Write it as the training data did."
        raise table.error(cells, unclear & ~is_fraction, problem)
    return np.where(is_fraction, other, values)
