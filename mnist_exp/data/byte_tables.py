"""A large text file of whole numbers up to 255, such as pixels, read straight into bytes.

As text, its cells would take ten times the memory. Arrow's reader for numbers takes about twice as
long as these few passes over the characters.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mnist_exp.arrays import Array
from mnist_exp.data.reading import check_size
from mnist_exp.portable.cells import Table

BLOCK_BYTES = 2**18  # so that every pass stays in the cache
NEWLINE, ZERO = b"\n0"


def read(path: Path, head: bytes, sample: Table, separator: str) -> Table | None:
    """`sample` is the table in the file's first lines, `head`. None unless all rows are like it."""
    if any(column.values.dtype != np.uint8 for column in sample.columns):
        return None
    first, width = int(sample.rows[0]), len(sample.columns)
    lines = head.splitlines(keepends=True)
    start = sum(map(len, lines[: first - 1]))
    size = path.stat().st_size - start
    check_size(path, size * width * len(lines) // len(head))
    # A cell takes two characters or more. Pages that are never written cost no memory.
    by_column, count = np.empty((width, size // (2 * width) + 1), np.uint8), 0
    with path.open("rb") as file:
        file.seek(start)
        while block := file.read(BLOCK_BYTES) + file.readline():
            block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
            if not file.peek(1):  # a file may end in empty lines, or in no line break at all
                block = block.rstrip(b"\n") + b"\n"
            rows = _parse(block, width, ord(separator))
            if rows is None:
                return None
            by_column[:, count : count + len(rows)] = rows.T
            count += len(rows)
    pairs = zip(sample.columns, by_column[:, :count], strict=True)
    columns = [replace(cells, values=pd.Series(array, copy=False)) for cells, array in pairs]
    return replace(sample, columns=columns, rows=np.arange(first, first + count))


def _parse(lines: bytes, width: int, separator: int) -> Array | None:
    """(rows, width), if every cell is a number up to 255 in its plainest spelling."""
    text = np.frombuffer(b"\n\n\n" + lines, np.uint8)  # so that each place has three before it
    digits = text - ZERO
    is_digit = digits < 10
    digits *= is_digit
    ones, tens, hundreds = digits[2:-1], digits[1:-2] * is_digit[2:-1], digits[:-3] * is_digit[1:-2]
    # At the place that follows a cell, this is the cell's number.
    numbers = hundreds * np.uint16(100) + (tens * 10 + ones)
    ends = np.flatnonzero(~is_digit[3:])
    cells, rows = numbers.take(ends), np.count_nonzero(text[3:] == NEWLINE)

    is_grid = (
        len(cells) == rows * width
        and np.count_nonzero(text == separator) == rows * (width - 1)
        and (text[3:][ends[width - 1 :: width]] == NEWLINE).all()
    )
    has_empty_cell = (~(is_digit[2:-1] | is_digit[3:])).any()
    # The length is exact only if no number is spelled otherwise, as 007 is, or has more digits.
    length = 2 * len(cells) + np.count_nonzero(cells > 9) + np.count_nonzero(cells > 99)
    if not is_grid or has_empty_cell or length != len(lines) or cells.max() > 255:
        return None
    return cells.astype(np.uint8).reshape(rows, width)
