"""From a table to the network's inputs, by the plain description in inputs.json."""

from typing import Any

import numpy as np
import pandas as pd

from .cells import Cells, Table

Column = dict[str, Any]


def width(column: Column) -> int:
    return len(column["values"]) if column["kind"] == "category" else 1 + int(column["flag"])


def measurements(table: Table, cells: Cells, column: Column) -> Any:
    if column["kind"] == "date":
        return table.days(cells, column["day_first"])
    return table.numbers(cells)


def encode(table: Table, columns: list[Column], dtype: Any = np.float32) -> Any:
    table.require(column["name"] for column in columns)
    # Filled column by column, so that is how it lies in memory.
    x = np.zeros((sum(map(width, columns)), len(table.rows)), dtype)
    start = 0
    for column in columns:
        cells = table.find(column["name"])
        assert cells is not None
        if column["kind"] == "category":  # a value that is not listed leaves all its inputs at 0
            places = pd.Index(column["values"]).get_indexer(cells.words)[cells.codes]
            x[start + places[places >= 0], np.flatnonzero(places >= 0)] = 1
        else:
            values = measurements(table, cells, column)
            gaps = np.isnan(values)
            x[start] = np.where(gaps, column["fill"], values) - column["origin"]
            if column["flag"]:
                x[start + 1] = gaps
        start += width(column)
    return x.T
