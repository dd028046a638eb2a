"""From a table to the network's inputs, by the columns' descriptions."""

from typing import Any

import numpy as np

from . import values
from .cells import Table
from .predictor import CategoryColumn, Column, DateColumn

CYCLE_DAYS = {"hour": 1.0, "weekday": 7.0, "month": 365.2425}


def _cycles(column: Column) -> list[float]:
    return [CYCLE_DAYS[name] for name in column.cycles] if isinstance(column, DateColumn) else []


def width(column: Column) -> int:
    if isinstance(column, CategoryColumn):
        return len(column.values)
    return 1 + int(column.flag) + 2 * len(_cycles(column))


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
        elif dtype == np.uint8:  # pixels, which have no gaps
            inputs[0] = cells.values
        else:
            numbers = values.measurements(table, cells, column)
            gaps = np.isnan(numbers)
            inputs[0] = np.where(gaps, column.fill, numbers) - column.origin
            if column.flag:
                inputs[1] = gaps
            for index, days in enumerate(_cycles(column)):
                # The week turns by whole days, so that a weekday is one point.
                angles = 2 * np.pi / days * (numbers if days == 1 else np.floor(numbers))
                first = 1 + column.flag + 2 * index
                inputs[first : first + 2] = np.nan_to_num([np.sin(angles), np.cos(angles)])
    return x.T
