"""From a table to the network's inputs, by the columns' descriptions."""

from typing import Any

import numpy as np
import pandas as pd

from .cells import Table
from .predictor import CategoryColumn, Column, DateColumn


def width(column: Column) -> int:
    return len(column.values) if isinstance(column, CategoryColumn) else 1 + int(column.flag)


def encode(table: Table, columns: list[Column], dtype: Any = np.float32) -> Any:
    table.require(column.name for column in columns)
    # Filled column by column, so that is how it lies in memory.
    x = np.zeros((sum(map(width, columns)), len(table.rows)), dtype)
    start = 0
    for column in columns:
        cells = table.find(column.name)
        assert cells is not None
        if isinstance(column, CategoryColumn):  # a value that is not listed sets no input
            places = pd.Index(column.values).get_indexer(cells.words)[cells.codes]
            x[start + places[places >= 0], np.flatnonzero(places >= 0)] = 1
        else:
            if isinstance(column, DateColumn):
                values = table.days(cells, column.day_first)
            else:
                values = table.numbers(cells)
            gaps = np.isnan(values)
            x[start] = np.where(gaps, column.fill, values) - column.origin
            if column.flag:
                x[start + 1] = gaps
        start += width(column)
    return x.T
