"""Decide, from the training rows, how each column of a table becomes inputs."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from mnist_exp.arrays import Array, thinned
from mnist_exp.data.reading import Examples, Reading, check_size
from mnist_exp.data.tables import name_key
from mnist_exp.errors import InputError
from mnist_exp.portable import encoding, values
from mnist_exp.portable.cells import Cells, Table
from mnist_exp.portable.predictor import CategoryColumn, Column, DateColumn, NumberColumn
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.text import plural

# The commonest 50 values each get an input. So do more, if they recur and there is room.
ALWAYS_LISTED, MOST_LISTED, RECURRING, MOST_VALUES = 50, 1000, 3, 5e7
ROWS_FOR_MEDIAN = 60_000  # of a column of bytes, where it only fills a later gap
CODE_NAME = re.compile(r"(.*_)?((zip|post|postal|area)_?code|zip|plz|code|id)")
GAP_MARKERS = (-99999, -9999, -999, 9999, 99999, 999999)
Fitted = tuple[Column | None, str]  # the description, if the column is of any use; and in words


def fit(reading: Reading, rows: Array, spec: DataSpec) -> dict[str, Fitted]:
    """Of each column that has no other role."""
    table = reading.train.x
    assert isinstance(table, Table)
    types = {cells.name: kind for n, kind in (spec.types or {}).items() if (cells := table.find(n))}
    rows = rows.astype(np.intp)  # else NumPy converts them again for each column
    missing = None
    if spec.missing is not None:
        missing = Cells("", pd.Series(spec.missing, dtype="str")).words.tolist()
    # A frame in which all is text has declared nothing.
    has_types = any(cells.is_typed for cells in table.columns)

    def declared(cells: Cells) -> str | None:
        if cells.is_from_text or cells.is_typed:
            return None
        is_digits = has_types and cells.texts.str.fullmatch(r"\d*").all()
        return "category" if is_digits or cells.values.dtype == "category" else None

    fitted = {
        cells.name: _fit(table, cells, rows, types.get(cells.name) or declared(cells), missing)
        for cells in table.columns
        if not reading.columns[cells.name]
    }
    if not any(column for column, _ in fitted.values()):
        raise InputError(f"{table.origin}: no column is left to learn from. See --dry-run.")
    return fitted


def encode(file: Examples, columns: list[Column]) -> Array:
    table = file.x
    assert isinstance(table, Table)
    check_size(table.origin, len(table.rows) * sum(map(encoding.width, columns)))
    is_bytes = all(
        type(column) is NumberColumn
        and not column.missing
        and (cells := table.find(column.name))
        and cells.values.dtype == np.uint8
        for column in columns
    )
    if is_bytes:  # as images, they are read row by row from here on
        return np.ascontiguousarray(encoding.encode(table, columns, np.uint8))
    return encoding.encode(table, columns)


def _fit(
    table: Table, cells: Cells, rows: Array, kind: str | None, missing: list[str] | None
) -> Fitted:
    kind = kind or kind_of(cells, missing or [])
    if kind == "category":
        return _fit_category(cells, rows, missing or [])
    if kind == "number" and cells.values.dtype == np.uint8 and not missing:
        return _fit_bytes(cells, rows)
    if kind == "date":
        day_first = table.day_comes_first(cells)
        numbers = table.days(cells, day_first, missing or [])[rows]
    else:
        numbers = table.numbers(cells, missing or [])[rows]
        missing = _gap_markers(numbers) if missing is None else missing
        numbers = values.without_markers(numbers, missing)
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return None, "left out: empty"
    fill, gaps = float(np.median(known)), len(numbers) - len(known)
    words = "number"
    if kind == "date":
        cycles = _cycles(known)
        words = "date, as days" + "".join(f", {name}" for name in cycles)
    if gaps:
        words += f"; {plural(gaps, 'empty training cell')} filled with the median and flagged"
    elif not np.ptp(known):
        words += "; constant, so it has no effect"
    seen = missing or [], gaps / len(numbers), float(known.min()), float(known.max())
    # float32 has seven digits: too few for small differences between dates or large numbers.
    if kind == "date":
        return DateColumn(
            cells.name, fill, fill, bool(gaps), *seen, day_first=day_first, cycles=cycles
        ), words
    origin = fill if abs(fill) > 1e4 * np.ptp(known) > 0 else 0.0
    decimal, is_whole = table.decimal_of(cells), not (known % 1).any()
    thousands = "," if decimal == "point" else "."
    is_grouped = not cells.is_typed and bool(cells.texts.str.contains(thousands, regex=False).any())
    column = NumberColumn(
        cells.name, origin, fill, bool(gaps), *seen, decimal, is_grouped, is_whole
    )
    return column, words


def _cycles(days: Array) -> list[Any]:
    """Those that the dates go through often enough to learn from."""
    span = np.ptp(days)
    found = {
        "hour": np.ptp(days % 1) > 0 and span >= 2,
        "weekday": span >= 14,
        "month": span >= 365,
    }
    return [name for name, is_found in found.items() if is_found]


def _is_code(cells: Cells) -> bool:
    """Whole numbers under a name such as `postcode`, which recur as a category's values do."""
    if not (cells.is_from_text and CODE_NAME.fullmatch(name_key(cells))) or cells.has_fractions:
        return False
    return 2 < cells.distinct <= len(cells.values) / RECURRING and not cells.is_date.any()


def _fit_bytes(cells: Cells, rows: Array) -> Fitted:
    """It has no gaps, and may be one of very many pixels."""
    pixels = np.take(cells.values.to_numpy(), rows)
    counts = np.bincount(thinned(pixels, ROWS_FOR_MEDIAN))
    median = float(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    seen = 0.0, float(pixels.min()), float(pixels.max())
    return NumberColumn(cells.name, 0.0, median, False, [], *seen, "point", False, True), "number"


def _gap_markers(numbers: Array) -> list[str]:
    """A number such as -999 that repeats, far from all the others."""
    found = []
    for marker in {np.nanmin(numbers), np.nanmax(numbers)} if np.isfinite(numbers).any() else ():
        if marker in GAP_MARKERS and (numbers == marker).sum() > 1:
            others = numbers[np.isfinite(numbers) & (numbers != marker)]
            is_below_all = len(others) and marker < 0 <= others.min()
            if len(others) and (is_below_all or np.abs(others - marker).min() > np.ptp(others)):
                found.append(f"{marker:.0f}")
    return sorted(found)


def kind_of(cells: Cells, missing: list[str]) -> str:
    """A few stray words leave a column one of numbers, so that they are reported, not encoded."""
    if _is_code(cells):
        return "category"
    if cells.is_typed:
        return "number"
    is_gap = cells.gaps(missing)
    counts = np.bincount(cells.codes, minlength=len(cells.texts)) * ~is_gap
    if not counts.sum() or (values.is_truth(cells.words) and not cells.is_number[~is_gap].all()):
        return "category"
    for kind, fits in (("date", cells.is_date), ("number", cells.is_number)):
        share, strays = counts[fits].sum() / counts.sum(), (counts > 0) & ~fits
        is_a_scale = (counts > 0).sum() <= 12 and strays.any() and counts[strays].min() >= 3
        if not is_a_scale and (share >= 0.9 or (share > 0.5 and strays.sum() <= 3)):  # 0, 1, 2, 3+
            return kind
    return "category"


def _fit_category(cells: Cells, rows: Array, missing: list[str]) -> Fitted:
    spellings = cells.words.mask(cells.words.isin(missing), "")
    if values.is_truth(spellings):
        spellings = spellings.replace(values.TRUTH)
    counts: Counter[str] = Counter()
    per_text = np.bincount(cells.codes[rows], minlength=len(cells.texts))
    for word, count in zip(spellings, per_text.tolist(), strict=True):
        counts[word] += count
    counts = +counts
    if len(counts) < 2:
        return None, "left out: constant"
    ordered = sorted(counts, key=lambda word: (-counts[word], word))
    recurring = sum(count >= RECURRING for count in counts.values())
    room = min(MOST_LISTED, int(MOST_VALUES / len(cells.values)))
    commonest = ordered[: max(ALWAYS_LISTED, min(recurring, room))]
    words = f"text, one-hot over {plural(len(commonest), 'value')}"
    has_others = len(counts) > len(commonest)
    if has_others:
        words += f", the commonest of {len(counts):,}"
    if "" in commonest:
        words += "; empty is one of them"
    shares = [counts[word] / len(rows) for word in commonest]
    return CategoryColumn(
        cells.name,
        commonest,
        missing,
        shares=[] if has_others else shares,
        gap_share=counts[""] / len(rows),
        other_share=1 - sum(shares) if has_others else 0.0,
    ), words
