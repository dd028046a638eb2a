"""A large text file of whole numbers up to 255, such as pixels, read straight into bytes.

As text, its cells would take ten times the memory.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from mnist_exp.data.reading import check_size
from mnist_exp.portable.cells import Table


def read(path: Path, head: bytes, sample: Table, separator: str) -> Table | None:
    """`sample` is the table in the file's first lines, `head`. None unless all rows are like it."""
    if any(column.values.dtype != np.uint8 for column in sample.columns):
        return None
    first, names = int(sample.rows[0]), [str(n) for n in range(len(sample.columns))]
    lines = head.splitlines(keepends=True)
    start, ending = sum(map(len, lines[: first - 1])), 2 if head.endswith(b"\r\n") else 1
    size = path.stat().st_size - start
    check_size(path, size * len(names) * len(lines) // len(head))
    try:
        with pa.OSFile(str(path)) as file:
            file.seek(start)
            table = csv.read_csv(
                file,
                csv.ReadOptions(column_names=names, block_size=2**23),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.uint8()), null_values=[]),
            )
    except pa.ArrowInvalid:
        return None
    arrays = [column.to_numpy() for column in table.columns]
    del table
    pa.default_memory_pool().release_unused()
    # The size is exact only if no row is empty, and no number is spelled otherwise, as 007 is.
    count = len(arrays[0])
    digits = sum(count + np.count_nonzero(a > 9) + np.count_nonzero(a > 99) for a in arrays)
    if digits + count * (len(arrays) - 1 + ending) != size:
        return None
    pairs = zip(sample.columns, arrays, strict=True)
    columns = [replace(cells, values=pd.Series(array, copy=False)) for cells, array in pairs]
    return replace(sample, columns=columns, rows=np.arange(first, first + count))
