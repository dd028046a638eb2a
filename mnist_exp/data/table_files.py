"""CSV, Parquet and xlsx files as tables of cells. The libraries find encoding and separator."""

import csv
import gzip
import io
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnist_exp.data.reading import MAX_BYTES, check_size
from mnist_exp.errors import InputError
from mnist_exp.portable.cells import Cells, Table, column_key
from mnist_exp.text import decode

MAX_COLUMNS = 100_000
MAX_SHEET_BYTES = 2**30
SAMPLE_CHARACTERS = 200_000
SAMPLE_ROWS = 200
CLEAR_FRACTION = r"^-?(0\.\d*[1-9]|\d+\.(\d?|\d{3,})[1-9])$"  # not 1.234, which may be thousands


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
        check_size(path, facts.num_rows * facts.num_columns, size)
        for field in file.schema_arrow:
            if pa.types.is_nested(field.type):
                raise InputError(f"{path}: column `{field.name}` is nested. Flatten or drop it.")
        frame = file.read().to_pandas(ignore_metadata=True)
    if frame.empty:
        raise InputError(f"{path}: has no rows.")
    return Table.from_frame(frame, str(path))


def _read_sheet(path: Path) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    with _intact(path, "an xlsx file", zipfile.BadZipFile, CalamineError):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
                raise InputError(f"{path}: unpacks to over 1 GB, the limit. Save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
            sheet = max(sheets, key=lambda each: each.height * each.width)
            check_size(path, sheet.total_height * sheet.total_width * 20)  # as Python objects
            rows = sheet.to_python(skip_empty_area=False)

    def text(cell: object) -> str:
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)

    grid = [pa.chunked_array([[text(c) for c in cells]]) for cells in zip(*rows, strict=True)]
    table = _from_grid(grid, np.arange(1, len(rows) + 1), str(path))
    table.decimal = "point"
    if sum(each.height > 1 for each in sheets) > 1:
        table.notes.append(f"Of the sheets in {path.name}, the largest is read: `{sheet.name}`.")
    return table


def _read_text(path: Path, as_text: bool) -> Table:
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
    sample = _sample(text, path)
    separator = _separator(sample, path)
    content = text.encode()
    del text
    grid, rows = _parse(content, separator, _width(sample, separator, path), path)
    table = _from_grid(grid, rows, str(path), as_text)
    table.comma_is_likely = separator == ";"
    return table


def _sample(text: str, path: Path) -> str:
    """The first whole lines that hold anything."""
    lines = text[: 20 * SAMPLE_CHARACTERS].splitlines()
    if len(text) > 20 * SAMPLE_CHARACTERS and not (lines := lines[:-1]):
        raise InputError(f"{path}: its first line has over 4 million characters. Is it a table?")
    count = max(5, SAMPLE_CHARACTERS // max(map(len, lines)))
    return "\n".join(islice(filter(str.strip, lines), min(count, SAMPLE_ROWS))) + "\n"


def _separator(sample: str, path: Path) -> str:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "threads": 1}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=dict(offline)) as database:
        copy = Path(folder) / "sample.csv"
        copy.write_text(sample, encoding="utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true)"
        with _intact(path, "a table with commas, semicolons or tabs", duckdb.Error):
            return str(database.execute(query, [str(copy)]).fetchall()[0][0])


def _width(sample: str, separator: str, path: Path) -> int:
    with _intact(path, "a table", csv.Error):
        rows = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows)
    width = max(widths, key=lambda each: (widths[each], each))
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    return width


def _parse(content: bytes, separator: str, width: int, path: Path) -> tuple[list[Any], Any]:
    """Columns of text, and each row's number."""
    from pyarrow import csv as arrow_csv

    check_size(path, content.count(b"\n") * width)
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    with _intact(path, "a table", pa.ArrowInvalid):
        grid = arrow_csv.read_csv(
            pa.BufferReader(content),
            # Row numbers are known to one thread only.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**26),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    rows = np.delete(np.arange(1, len(grid) + len(odd) + 1), np.array(list(odd), int) - 1)
    return _mend(grid, rows, odd, separator, path)


def _mend(grid: Any, rows: Any, odd: dict[int, str], separator: str, path: Path) -> tuple[Any, Any]:
    """Rows of another width: a title is dropped, spare separators too; the rest is an error."""
    width = grid.num_columns
    filled = np.flatnonzero(pc.not_equal(grid.column(width // 2), "").to_numpy()[:SAMPLE_ROWS])
    begins = rows[filled[0]] if len(filled) else 0
    mended = {}
    for number, text in odd.items():
        cells = next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True), [])
        while cells and not cells[-1].strip() and len(cells) != width:
            cells.pop()
        is_title = number < begins and len(cells) <= max(1, width // 2)
        if not any(map(str.strip, cells)) or is_title or text.lstrip().startswith("#"):
            continue
        if number < begins and len(cells) == width - 1:
            # R leaves out the name of its row numbers; else the data rows end in a separator.
            ends_empty = not pc.any(pc.not_equal(grid.column(width - 1), "")).as_py()
            cells = [*cells, ""] if ends_empty else ["", *cells]
        if len(cells) != width:
            raise InputError(
                f"{path}, row {number:,}: has {len(cells)} cells where the others have {width}: "
                f"`{text[:60]}`. Put text that holds `{separator}` in quotes, or remove the row."
            )
        mended[number] = cells
    if mended:
        more = pa.table(list(zip(*mended.values(), strict=True)), schema=grid.schema)
        rows = np.concatenate([rows, list(mended)])
        grid, rows = pa.concat_tables([grid, more]).take(np.argsort(rows)), np.sort(rows)
    return grid.columns, rows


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
    for key, count in Counter(map(column_key, names)).items():
        if count > 1:
            raise InputError(
                f"{origin}, row {rows[top]}: {count} columns are named `{key}`. Rename one."
            )
    is_whole = body[-1] - body[0] + 1 == len(body)
    columns = [
        Cells(
            name,
            _series(column.slice(body[0], len(body)) if is_whole else column.take(body), as_text),
        )
        for name, column in zip(names, kept, strict=True)
    ]
    return Table(origin, columns, rows[body], has_header)


def _is_header(first: list[str], below: Iterator[Any]) -> bool:
    top = Cells("", pd.Series(first, dtype="str"))
    is_data = (top.is_number | top.is_date | top.is_gap)[top.codes]
    if is_data.all():  # pandas numbers the columns of a frame that has no names
        return len(first) > 2 and [n for n in first if n] == list(
            map(str, range(sum(map(bool, first))))
        )
    return any(
        not plain and text not in {value.strip() for value in column.to_pylist()}
        for text, plain, column in zip(first, is_data, below, strict=True)
    )


def _series(column: Any, as_text: bool) -> pd.Series:
    """Plain numbers are converted at once: as text they take many times the time and memory."""
    sample = column.slice(0, SAMPLE_ROWS)
    if not as_text and pc.any(pc.match_substring_regex(sample, CLEAR_FRACTION)).as_py():
        with suppress(pa.ArrowInvalid):
            values = pc.cast(pc.if_else(pc.equal(column, ""), None, column), pa.float64())
            return pd.Series(values.to_numpy())
    if pc.all(pc.ascii_is_decimal(column)).as_py() and pc.max(pc.binary_length(column)).as_py() < 4:
        numbers = pc.cast(column, pa.uint16()).to_numpy()
        digits = len(numbers) + np.count_nonzero(numbers > 9) + np.count_nonzero(numbers > 99)
        if numbers.max() < 256 and digits == pc.sum(pc.binary_length(column)).as_py():  # not 007
            return pd.Series(numbers.astype(np.uint8))
    return pd.Series(pd.array(column, dtype="str"))
