"""From a table to the network's inputs, by the columns' descriptions."""

from typing import Any

import numpy as np

from . import values
from .cells import Table
from .predictor import CategoryColumn, Column


def width(column: Column) -> int:
    return len(column.values) if isinstance(column, CategoryColumn) else 1 + int(column.flag)


def blocks(columns: list[Column]) -> list[slice]:
    """Where each column's inputs lie."""
    ends = np.cumsum([width(column) for column in columns]).tolist()
    return [slice(end - width(column), end) for column, end in zip(columns, ends, strict=True)]


def encode(table: Table, columns: list[Column], dtype: Any = np.float32) -> Any:
    table.require(column.name for column in columns)
    # Filled column by column, so that is how it lies in memory.
    x = np.zeros((sum(map(width, columns)), len(table.rows)), dtype)
    for column, block in zip(columns, blocks(columns), strict=True):
        cells = table.find(column.name)
        assert cells is not None
        inputs = x[block]
        if isinstance(column, CategoryColumn):
            places = values.places(cells, column)
            is_known = places != values.UNKNOWN
            inputs[places[is_known], np.flatnonzero(is_known)] = 1
            if column.shares:
                inputs[:, ~is_known] = np.array(column.shares)[:, None]
        else:
            numbers = values.measurements(table, cells, column)
            gaps = np.isnan(numbers)
            inputs[0] = np.where(gaps, column.fill, numbers) - column.origin
            if column.flag:
                inputs[1] = gaps
    return x.T
