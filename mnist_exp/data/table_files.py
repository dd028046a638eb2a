"""CSV, Parquet and xlsx files as tables of cells."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnist_exp.data import byte_tables, delimited
from mnist_exp.data.reading import MAX_BYTES, MAX_COLUMNS, check_size
from mnist_exp.errors import InputError
from mnist_exp.portable.cells import Cells, Table
from mnist_exp.text import decode

MAX_SHEET_BYTES = 2**30
SAMPLE_ROWS = 200
LARGE_BYTES, HEAD_BYTES = 2**24, 2**19
CLEAR_FRACTION = r"^-?(0\.\d*[1-9]|\d+\.(\d?|\d{3,})[1-9])$"  # not 1.234, which may be thousands
WHOLE_NUMBER = r"^(0|-?[1-9]\d{0,14})?$"  # not 007, which is a code


def read(path: Path, as_text: bool = False) -> Table:
    """`as_text` leaves it to the caller to say what the point in `1.234` means."""
    check_size(path, size=path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path)
    return _read_sheet(path) if suffix in (".xlsx", ".xlsm") else _read_text(path, as_text)


@contextmanager
def _intact(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise InputError(
            f"{path}: damaged, or not {kind} ({str(error)[:150]}). Save it again."
        ) from None


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    with _intact(path, "a Parquet file", pa.ArrowException, OSError), pq.ParquetFile(path) as file:
        facts = file.metadata
        size = sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups))
        if facts.num_columns > MAX_COLUMNS:
            raise InputError(
                f"{path}: has {facts.num_columns:,} columns; the limit is {MAX_COLUMNS:,}."
            )
        check_size(path, facts.num_rows * facts.num_columns, size)
        for field in file.schema_arrow:
            if pa.types.is_nested(field.type):
                raise InputError(f"{path}: column `{field.name}` is nested. Flatten or drop it.")
        frame = file.read().to_pandas(ignore_metadata=True)
    if frame.empty:
        raise InputError(f"{path}: has no rows.")
    return Table.from_frame(frame, str(path))


def _read_sheet(path: Path) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with _intact(path, "an xlsx file", zipfile.BadZipFile, CalamineError):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
                raise InputError(f"{path}: unpacks to over 1 GB, the limit. Save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
            shown = {m.name for m in book.sheets_metadata if m.visible == SheetVisibleEnum.Visible}
            sheet = max(sheets, key=lambda s: (s.height > 1, s.name in shown, s.height * s.width))
            check_size(path, sheet.total_height * sheet.total_width * 20)  # as Python objects
            rows = sheet.to_python(skip_empty_area=False)

    def text(cell: object) -> str:
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)

    grid = [pa.chunked_array([[text(c) for c in cells]]) for cells in zip(*rows, strict=True)]
    table = _from_grid(grid, np.arange(1, len(rows) + 1), str(path))
    table.decimal = "point"
    if others := [f"`{each.name}`" for each in sheets if each.height > 1 and each is not sheet]:
        table.notes.append(
            f"Of the sheets in {path.name}, the largest visible one is read: `{sheet.name}`, "
            f"not {', '.join(others[:10])}."
        )
    return table


def _read_text(path: Path, as_text: bool) -> Table:
    is_large = path.suffix.lower() != ".gz" and path.stat().st_size > LARGE_BYTES
    if is_large and (table := _read_bytes(path)):
        return table
    with (
        _intact(path, "a gzip file", gzip.BadGzipFile, EOFError, zlib.error),
        gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
    ):
        size = file.seek(MAX_BYTES + 1) if path.suffix.lower() == ".gz" else 0
        check_size(path, size=size)
        file.seek(0)
        text = decode(file.read(), path)
    if not text or text.isspace():
        raise InputError(f"{path}: is empty.")
    grid = delimited.read(text, path)
    del text
    table = _from_grid(grid.columns, grid.rows, str(path), as_text)
    table.comma_is_likely = grid.separator == ";"
    table.notes += grid.notes
    return table


def _read_bytes(path: Path) -> Table | None:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    head = head[: head.rfind(b"\n") + 1]
    try:
        grid = delimited.read(decode(head, path), path)
        sample = _from_grid(grid.columns, grid.rows, str(path))
    except InputError:  # the cut may be to blame, so the whole file decides
        return None
    return None if grid.notes else byte_tables.read(path, head, sample, grid.separator)


def _from_grid(grid: list[Any], rows: Any, origin: str, as_text: bool = False) -> Table:
    """Drop what is empty and any title, and take the header if there is one."""
    counts, kept = np.zeros(len(rows), np.int32), []
    for column in grid:
        filled = pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        counts += filled
        if filled.any():
            kept.append(column)
    if not kept:
        raise InputError(f"{origin}: is empty.")
    # A title fills few cells. A header fills all, but perhaps the first.
    top = int(np.argmax(counts > counts[:SAMPLE_ROWS].max() // 2))
    body = np.flatnonzero(counts[top:]) + top
    first = [column[top].as_py().strip().strip('"') for column in kept]
    has_header = _is_header(first, (column.take(body[1:SAMPLE_ROWS]) for column in kept))
    body = body[1:] if has_header else body
    if not len(body):
        raise InputError(f"{origin}: has a header, but no rows.")
    names = first if has_header else [f"column_{n}" for n in range(1, len(kept) + 1)]
    names = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    second = [column[body[0]].as_py().strip() for column in kept]
    below = (column.take(body[1:SAMPLE_ROWS]) for column in kept)
    notes, aliases = [], {}
    if has_header and _is_second_header(second, below):
        notes.append(f"Row {rows[body[0]]} (`{second[0]}`, ...) is taken for a second header.")
        body, aliases = body[1:], dict(zip(second, names, strict=True))
    is_whole = body[-1] - body[0] + 1 == len(body)
    parts = (c.slice(body[0], len(body)) if is_whole else c.take(body) for c in kept)
    columns = [_cells(name, part, as_text) for name, part in zip(names, parts, strict=True)]
    table = Table(origin, columns, rows[body], has_header, notes=notes, aliases=aliases)
    table.check_names()
    return table


def _is_second_header(second: list[str], below: Iterator[Any]) -> bool:
    """Words, such as units or long names, above columns that hold only numbers."""
    top = Cells("", pd.Series(second, dtype="str"))
    if (top.is_number | top.is_date).any() or top.is_gap[top.codes].mean() > 0.5:
        return False
    columns = (Cells("", pd.Series(each.to_pylist(), dtype="str")) for each in islice(below, 20))
    numbers = [len(c.texts) > 2 and (c.is_number | c.is_gap).all() for c in columns]
    return bool((numbers & ~top.is_gap[top.codes][:20]).sum() >= 2)


def _is_header(first: list[str], below: Iterator[Any]) -> bool:
    top = Cells("", pd.Series(first, dtype="str"))
    is_data = (top.is_number | top.is_date | top.is_gap)[top.codes]
    if is_data.all():  # pandas numbers the columns of a frame that has no names
        names = [name for name in first if name]
        return len(first) > 2 and names == [str(number) for number in range(len(names))]
    return any(
        not plain and text not in {value.strip() for value in column.to_pylist()}
        for text, plain, column in zip(first, is_data, below, strict=True)
    )


def _cells(name: str, column: Any, as_text: bool) -> Cells:
    """Plain numbers are converted at once: as text they take many times the time and memory."""
    if pc.all(pc.ascii_is_decimal(column)).as_py() and pc.max(pc.binary_length(column)).as_py() < 4:
        numbers = pc.cast(column, pa.uint16()).to_numpy()
        digits = len(numbers) + np.count_nonzero(numbers > 9) + np.count_nonzero(numbers > 99)
        if numbers.max() < 256 and digits == pc.sum(pc.binary_length(column)).as_py():  # not 007
            return Cells(name, pd.Series(numbers.astype(np.uint8)), is_from_text=True)
    sample = column.slice(0, SAMPLE_ROWS)
    has_fractions = not as_text and pc.any(pc.match_substring_regex(sample, CLEAR_FRACTION)).as_py()
    if has_fractions or pc.all(pc.match_substring_regex(column, WHOLE_NUMBER)).as_py():
        with suppress(pa.ArrowInvalid):
            values = pc.cast(pc.if_else(pc.equal(column, ""), None, column), pa.float64())
            return Cells(name, pd.Series(values.to_numpy()), pd.array(column, dtype="str"), True)
    return Cells(name, pd.Series(pd.array(column, dtype="str")), is_from_text=True)
