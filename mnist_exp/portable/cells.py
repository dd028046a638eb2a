"""A table's cells, and their meaning as numbers, dates or words however they were typed."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from . import CellError

SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
BLANKS = frozenset(("", "na", "n/a", "nan", "nat", "<na>", "null", "?", "-", "--", *SHEET_ERRORS))
DECORATION = r"[\s\u00a0\u202f'\u2019$€£¥%]"  # thousands marks, currencies, percent
NUMBER = {
    "point": r"[+-]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d+)?",
    "comma": r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+|(?=,\d))(?:,\d+)?(?:e[+-]?\d+)?",
}
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_AND_MONTH = r"^(\d{1,2})([-/.])(\d{1,2})[-/.](?:\d{4}|\d{2})"
DATE = (
    r"(?:[a-z]+day,? )?(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]{MONTH}[- ,]+\d{{2,4}}"
    rf"|{MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})(?:[t ,]+\d{{1,2}}:\d{{2}}.*)?"
)
TRUTH = {"true": "yes", "false": "no"}


def column_key(name: object) -> str:
    """Names match whatever their case, and with spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "_", str(name).strip()).casefold()


@dataclass(frozen=True)
class Cells:
    """One column. Each distinct text is parsed once, however many rows repeat it."""

    name: str
    values: pd.Series
    spelled: Any = None  # the text that `values` were converted from, where that can differ
    is_from_text: bool = False  # else its type was declared, by a frame or a Parquet file

    @cached_property
    def is_typed(self) -> bool:
        return bool(self.values.dtype.kind in "iuf")

    @cached_property
    def has_fractions(self) -> bool:
        """A quick proof, for most columns of measurements, that they are no label and no id."""
        return self.values.dtype.kind == "f" and bool((np.abs(np.modf(self.numbers)[0]) > 0).any())

    @property
    def numbers(self) -> Any:
        """Of a typed column, per row."""
        return self.values.to_numpy(float, na_value=np.nan)

    @cached_property
    def distinct(self) -> int:
        return len(pd.unique(self.values.to_numpy())) if self.is_typed else len(self.texts)

    @cached_property
    def _distinct(self) -> tuple[Any, pd.Series]:
        values = self.values if self.spelled is None else pd.Series(self.spelled)
        codes, uniques = values.factorize(use_na_sentinel=False)
        texts = pd.Series(uniques).astype("str").fillna("")
        return codes, texts.str.replace(r"[\s\u00a0]+", " ", regex=True).str.strip()

    @property
    def codes(self) -> Any:
        return self._distinct[0]

    @property
    def texts(self) -> pd.Series:
        return self._distinct[1]

    @cached_property
    def words(self) -> pd.Series:
        """Per distinct text: folded to one spelling, and empty where it marks a gap."""
        words = self.texts.str.normalize("NFKC").str.casefold().str.rstrip(".").replace(TRUTH)
        words = words.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
        return words.mask(words.isin(BLANKS), "")

    @cached_property
    def readings(self) -> dict[str, Any]:
        """Per distinct text, its value with a decimal point and with a decimal comma, or NaN."""
        bare = self.texts.str.normalize("NFKC").str.lower().str.replace(DECORATION, "", regex=True)
        bare = bare.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        scale = np.where(self.texts.str.endswith("%"), 100, 1)
        readings = {}
        for decimal, thousands, mark in (("point", ",", "."), ("comma", ".", ",")):
            plain = bare.str.replace(thousands, "").str.replace(mark, ".")
            numbers = plain.where(bare.str.fullmatch(NUMBER[decimal])).astype(float)
            readings[decimal] = numbers.to_numpy() / scale
        return readings

    @cached_property
    def is_number(self) -> Any:
        return ~np.isnan(self.readings["point"]) | ~np.isnan(self.readings["comma"])

    @cached_property
    def is_date(self) -> Any:
        return self.words.str.fullmatch(DATE).to_numpy(bool)

    @cached_property
    def is_gap(self) -> Any:
        """Per distinct text, in a column of numbers or dates."""
        return self.words.isin(("", "none")).to_numpy()

    @cached_property
    def decimal(self) -> str | None:
        """The mark that this column proves, if most of its telling cells agree on one."""
        if self.is_typed:
            return "point" if self.has_fractions else None
        point, comma = (np.isfinite(self.readings[mark]) for mark in ("point", "comma"))
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if self.is_number.mean() < 0.5 or points == commas:
            return None
        return "point" if points > commas else "comma"

    def gaps(self, missing: Sequence[str]) -> Any:
        """As `is_gap`, with these markers too."""
        return self.is_gap | self.words.isin(missing).to_numpy()

    def first_row(self, among: Any) -> int:
        return int(np.argmax(among[self.codes]))


@dataclass
class Table:
    origin: str
    columns: list[Cells]
    rows: Any  # each row's number in the file
    has_header: bool = True
    decimal: str | None = None  # of the numbers that a workbook holds
    declared_decimal: str | None = None  # by the user, which beats any guess
    likely_decimal: str | None = None  # that of other columns, or of the training file
    comma_is_likely: bool = False  # semicolons separate the cells
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # from a second header

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, origin: str) -> "Table":
        columns = [
            Cells(str(name), values.reset_index(drop=True)) for name, values in frame.items()
        ]
        table = cls(origin, columns, np.arange(1, len(frame) + 1))
        table.check_names()
        return table

    def check_names(self) -> None:
        for name, count in Counter(column.name for column in self.columns).items():
            if count > 1:
                raise CellError(f"{self.origin}: {count} columns are named `{name}`. Rename one.")

    def take(self, is_kept: Any) -> "Table":
        columns = [
            replace(
                c,
                values=c.values[is_kept].reset_index(drop=True),
                spelled=None if c.spelled is None else c.spelled[is_kept],
            )
            for c in self.columns
        ]
        return replace(self, columns=columns, rows=self.rows[is_kept])

    def renamed(self, names: list[str]) -> "Table":
        pairs = zip(names, self.columns, strict=True)
        return replace(self, columns=[replace(column, name=name) for name, column in pairs])

    @cached_property
    def _key_counts(self) -> Counter[str]:
        return Counter(column_key(column.name) for column in self.columns)

    @cached_property
    def _by_name(self) -> dict[str, Cells]:
        """By its own name, or loosely where no other column answers to that too."""
        keys = self._key_counts
        loose = {column_key(c.name): c for c in self.columns if keys[column_key(c.name)] == 1}
        return loose | {column.name: column for column in self.columns}

    def find(self, name: str) -> Cells | None:
        by_name, key = self._by_name, column_key(name)
        loose = by_name.get(key) if self._key_counts[key] == 1 else None
        return by_name.get(name) or loose or by_name.get(self.aliases.get(name, name))

    def require(self, names: Iterable[str]) -> None:
        matches = {name: self.find(name) for name in names}
        # A column that is wanted under its own name cannot stand in for another as well.
        missing = [
            n for n, c in matches.items() if c is None or (c.name != n and c.name in matches)
        ]
        if missing:
            found = ", ".join(column.name for column in self.columns[:12])
            raise CellError(
                f"{self.origin}: lacks {len(missing)} of the training data's columns: "
                f"{', '.join(missing[:12])}. It has: {found}. Add or rename them."
            )

    def row_name(self, index: int) -> str:
        return f"row {self.rows[index]:,}"

    def error(self, column: Cells, among: Any, problem: str) -> CellError:
        """About the first cell whose distinct text is `among` the wrong ones."""
        row = column.first_row(among)
        text = column.texts.iloc[column.codes[row]][:60]
        where = f"{self.origin}, {self.row_name(row)}, column `{column.name}`"
        return CellError(f"{where}: {f'`{text}` ' if text else ''}{problem}")

    @cached_property
    def proven_decimal(self) -> str | None:
        marks = {column.decimal for column in self.columns} - {None}
        return marks.pop() if len(marks) == 1 else None

    def numbers(self, column: Cells, missing: Sequence[str] = ()) -> Any:
        """Per row, with NaN in the gaps. The decimal mark is found from the table itself."""
        if not column.is_typed:
            return self.checked(column, column.readings[self.decimal_of(column)], missing)
        values = column.numbers
        if (np.abs(values) > 1e38).any():
            huge = ~(pd.to_numeric(column.texts, errors="coerce").abs().fillna(0) <= 1e38)
            raise self.error(column, huge.to_numpy(), "is too large. Correct or empty it.")
        return values

    def decimal_of(self, column: Cells) -> str:
        if column.is_typed:
            return "point"
        if self.declared_decimal and not self.decimal:
            return self.declared_decimal
        point, comma = column.readings["point"], column.readings["comma"]
        unclear = np.isfinite(point) & np.isfinite(comma) & (point != comma)
        decimal = column.decimal or self.declared_decimal or self.decimal
        decimal = decimal or (self.likely_decimal or self.proven_decimal if unclear.any() else None)
        has_doubt = self.comma_is_likely or column.texts[unclear].str.contains(",").any()
        if not decimal and unclear.any() and has_doubt:
            raise self.error(
                column,
                unclear,
                "may have a decimal mark or a thousands mark. "
                "Set `data.decimal` to `point` or `comma`, or remove the thousands marks.",
            )
        return decimal or self.likely_decimal or "point"

    def checked(self, column: Cells, values: Any, missing: Sequence[str] = ()) -> Any:
        """From a value per distinct text to one per row, if each is a number or a gap."""
        is_gap = column.gaps(missing)
        if (stray := ~(np.abs(values) <= 1e38) & ~is_gap).any():
            raise self.error(
                column,
                stray,
                "is not a number like the others in the column. "
                "Correct it, empty the cell, or list the column under `data.ignore`.",
            )
        return np.where(is_gap, np.nan, values)[column.codes]

    def day_comes_first(self, column: Cells) -> bool | None:
        """For dates such as 01/02/2024: what the column proves."""
        first, mark, second = _day_and_month(column)
        if (first > 12).any() or (second > 12).any():
            return bool((first > 12).sum() >= (second > 12).sum())
        return True if (mark == ".").any() else None

    def days(self, column: Cells, day_first: bool | None, missing: Sequence[str] = ()) -> Any:
        """Per row, days since 1970, with NaN in the gaps. No date depends on the other rows."""
        first, mark, second = _day_and_month(column)
        is_day_first = (first > 12) | ((mark == ".") & (second <= 12))
        is_sure = is_day_first | (second > 12) | (first == second) | first.isna()
        if day_first is None:
            unclear, problem = ~is_sure, "may have the day or the month first"
        else:
            unclear = (second if day_first else first).gt(12) & (mark != ".")
            problem = f"does not have the {'day' if day_first else 'month'} first, as others do"
            is_day_first |= ~is_sure & day_first
        if unclear.any():
            remedy = "Write the dates as 2024-01-31."
            raise self.error(column, unclear.to_numpy(), f"{problem}. {remedy}")
        # Put year first, so that the parser has nothing to guess.
        texts = column.texts.str.replace(
            r"^(\d{1,2}[-/.]\d{1,2}[-/.])([0-6]\d)\b", r"\g<1>20\2", regex=True
        )
        texts = texts.str.replace(
            r"^(\d{1,2}[-/.]\d{1,2}[-/.])([7-9]\d)\b", r"\g<1>19\2", regex=True
        )
        pattern = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})"
        as_day_first = texts.str.replace(pattern, r"\3-\2-\1", regex=True)
        texts = as_day_first.where(
            is_day_first, texts.str.replace(pattern, r"\3-\1-\2", regex=True)
        )
        dates = pd.to_datetime(
            texts.where(column.is_date), format="mixed", errors="coerce", utc=True
        )
        days = ((dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)).to_numpy(
            float
        )
        is_gap = column.gaps(missing)
        if (stray := np.isnan(days) & ~is_gap).any():
            problem = "is not a date like the others in the column. Correct it, or empty the cell."
            raise self.error(column, stray, problem)
        return np.where(is_gap, np.nan, days)[column.codes]


def _day_and_month(column: Cells) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Per distinct text such as 01/02/2024: the first number, the mark, and the second number."""
    parts = column.texts.str.extract(DAY_AND_MONTH)
    return parts[0].astype(float), parts[1], parts[2].astype(float)
