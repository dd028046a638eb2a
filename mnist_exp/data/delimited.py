"""Text with separators as columns of text. The first lines give the layout; Arrow reads all."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from mnist_exp.data.reading import MAX_COLUMNS, check_size
from mnist_exp.errors import InputError
from mnist_exp.text import plural

# In a tie the earlier one wins: a file with tabs or semicolons may well have decimal commas too.
SEPARATORS = ("\t", ";", "|", ",", " ")
SAMPLE_CHARACTERS, SAMPLE_LINES, FEWEST_LINES = 200_000, 200, 5


@dataclass(frozen=True)
class Grid:
    columns: list[Any]
    rows: Any  # each row's number in the file
    separator: str
    notes: list[str]


def read(text: str, path: Path) -> Grid:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    separator, width = _layout(_sample(text), path)
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", re.sub(r" {2,}", " ", text))
    check_size(path, text.count("\n") * width)
    content = _with_stray_quotes_as_text(text, separator, width).encode()
    del text
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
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
    except pa.ArrowInvalid as error:
        raise InputError(f"{path}: not a table ({str(error)[:150]}). Save it again.") from None
    rows = np.delete(np.arange(1, len(table) + len(odd) + 1), np.array(list(odd), int) - 1)
    return _with_odd_rows(table, rows, odd, separator, path)


def _sample(text: str) -> list[str]:
    """The first lines that hold anything."""
    lines: list[str] = []
    size = 0
    for line in islice(
        filter(str.strip, io.StringIO(text[: 50 * SAMPLE_CHARACTERS])), SAMPLE_LINES
    ):
        if size > SAMPLE_CHARACTERS and len(lines) >= FEWEST_LINES:
            break
        lines.append(line.strip("\n"))
        size += len(line)
    return lines


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell of over 128 KB, under a separator that the file does not use
        return [line]


def _layout(lines: list[str], path: Path) -> tuple[str, int]:
    """The separator that splits the most lines into equally many cells, and how many that is."""
    best = 0, ",", 1
    for separator in SEPARATORS:
        if separator == " " and best[0] > len(lines) / 2:
            break
        widths = Counter(len(_cells(line, separator)) for line in lines if separator in line)
        del widths[1]
        width = max(widths, key=lambda each: (widths[each], each), default=1)
        if width > MAX_COLUMNS:
            raise InputError(f"{path}: has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        if widths[width] > best[0]:
            best = widths[width], separator, width
    return best[1], best[2]


def _with_stray_quotes_as_text(text: str, separator: str, width: int) -> str:
    """A quote that is never closed would join the rows up to the next one.

    It is stray if each line with an unpaired quote is a whole row by itself.
    """
    if '"' not in text:
        return text
    lines = text.split("\n")
    unpaired = [index for index, line in enumerate(lines) if line.count('"') % 2]
    if not unpaired or any(lines[index].count(separator) != width - 1 for index in unpaired):
        return text
    for index in unpaired:
        cells = (cell.replace('"', '""') for cell in lines[index].split(separator))
        lines[index] = separator.join(f'"{cell}"' for cell in cells)
    return "\n".join(lines)


def _with_odd_rows(table: Any, rows: Any, odd: dict[int, str], separator: str, path: Path) -> Grid:
    """Of rows of another width, titles and comments are dropped, and spare separators too."""
    import pyarrow.compute as pc

    width = table.num_columns
    filled = np.flatnonzero(pc.not_equal(table.column(width // 2)[:SAMPLE_LINES], "").to_numpy())
    begins = rows[filled[0]] if len(filled) else 0
    mended, comments = {}, []
    for number, text in odd.items():
        cells = _cells(text, separator)
        while cells and not cells[-1].strip() and len(cells) != width:
            cells.pop()
        is_title = number < begins and len(cells) <= max(1, width // 2)
        if not any(map(str.strip, cells)) or is_title:
            continue
        if text.lstrip().startswith("#"):
            comments.append(number)
            continue
        if number < begins and len(cells) == width - 1:
            # R leaves out the name of its row numbers; else the data rows end in a separator.
            ends_empty = not pc.any(pc.not_equal(table.column(width - 1), "")).as_py()
            cells = [*cells, ""] if ends_empty else ["", *cells]
        if len(cells) != width:
            raise InputError(
                f"{path}, row {number:,}: has {len(cells)} cells where the others have {width}: "
                f"`{text[:60]}`. Put text that holds `{separator}` in quotes, or remove the row."
            )
        mended[number] = cells
    if mended:
        more = pa.table(list(zip(*mended.values(), strict=True)), schema=table.schema)
        rows = np.concatenate([rows, list(mended)])
        table, rows = pa.concat_tables([table, more]).take(np.argsort(rows)), np.sort(rows)
    skipped = f"{plural(len(comments), 'row')} starting with # left out"
    notes = [f"{path.name}: {skipped}, the first at row {comments[0]:,}."] if comments else []
    return Grid(table.columns, rows, separator, notes)
