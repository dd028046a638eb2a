"""Decide, from the training rows, how each column of a table becomes inputs."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.reading import Reading, check_size
from mnist_exp.errors import InputError
from mnist_exp.portable import encoding
from mnist_exp.portable.cells import Cells, Table
from mnist_exp.portable.predictor import CategoryColumn, Column, DateColumn, NumberColumn
from mnist_exp.text import plural

MAX_CATEGORIES = 50


def fit(reading: Reading, train_rows: Array) -> list[Column]:
    table = reading.train.x
    assert isinstance(table, Table)
    columns = []
    for cells in (cells for cells in table.columns if not reading.columns[cells.name]):
        column, reading.columns[cells.name] = _fit(table, cells, train_rows)
        columns += [column] if column else []
    if not columns:
        raise InputError(f"{table.origin}: no column is left to learn from. See --dry-run.")
    return columns


def encode(reading: Reading, columns: list[Column]) -> list[Array]:
    """The training file and the test file, as inputs."""
    tables = [file.x for file in reading.files() if isinstance(file.x, Table)]
    check_size(tables[0].origin, len(tables[0].rows) * sum(map(encoding.width, columns)))
    found = (table.find(column.name) for table in tables for column in columns)
    is_bytes = all(cells and cells.values.dtype == np.uint8 for cells in found)
    return [encoding.encode(each, columns, np.uint8 if is_bytes else np.float32) for each in tables]


def _fit(table: Table, cells: Cells, rows: Array) -> tuple[Column | None, str]:
    """The column's description, if it is of any use, and the same in words."""
    kind = kind_of(cells)
    if kind == "category":
        return _fit_category(cells, rows)
    if cells.values.dtype == np.uint8:  # no gaps, and perhaps one of very many pixels
        ranks = np.bincount(cells.values.to_numpy()[rows]).cumsum()
        median = float(np.searchsorted(ranks, len(rows) / 2))
        return NumberColumn(cells.name, 0.0, median, False), "number"
    day_first = table.day_comes_first(cells, None) if kind == "date" else None
    values = (table.days(cells, day_first) if kind == "date" else table.numbers(cells))[rows]
    known = values[~np.isnan(values)]
    if not len(known):
        return None, "left out: empty"
    fill, gaps = float(np.median(known)), len(values) - len(known)
    words = "date, as days" if kind == "date" else "number"
    if gaps:
        words += f"; {plural(gaps, 'empty training cell')} filled with the median and flagged"
    elif not np.ptp(known):
        words += "; constant, so it has no effect"
    # float32 has seven digits: too few for small differences between dates or large numbers.
    if kind == "date":
        return DateColumn(cells.name, fill, fill, bool(gaps), day_first), words
    origin = fill if abs(fill) > 1e4 * np.ptp(known) > 0 else 0.0
    return NumberColumn(cells.name, origin, fill, bool(gaps)), words


def kind_of(cells: Cells) -> str:
    """A few stray words leave a column one of numbers, so that they are reported, not encoded."""
    if cells.is_typed:
        return "number"
    counts = np.bincount(cells.codes, minlength=len(cells.texts)) * ~cells.is_gap
    if not counts.sum():
        return "category"
    for kind, fits in (("date", cells.is_date), ("number", cells.is_number)):
        share, strays = counts[fits].sum() / counts.sum(), (counts > 0) & ~fits
        is_a_scale = (counts > 0).sum() <= 12 and strays.any() and counts[strays].min() >= 3
        if not is_a_scale and (share >= 0.9 or (share > 0.5 and strays.sum() <= 3)):  # 0, 1, 2, 3+
            return kind
    return "category"


def _fit_category(cells: Cells, rows: Array) -> tuple[Column | None, str]:
    counts: dict[str, int] = {}
    per_text = np.bincount(cells.codes[rows], minlength=len(cells.texts))
    for word, count in zip(cells.words, per_text.tolist(), strict=True):
        if count:
            counts[word] = counts.get(word, 0) + count
    if len(counts) < 2:
        return None, "left out: constant"
    commonest = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_CATEGORIES]
    words = f"text, one-hot over {plural(len(commonest), 'value')}"
    if len(counts) > MAX_CATEGORIES:
        words += f", the commonest of {len(counts):,}"
    if "" in commonest:
        words += "; empty is one of them"
    return CategoryColumn(cells.name, commonest), words
