"""Which column of a table is the label, which an id, and which are left to learn from."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnist_exp.arrays import Array
from mnist_exp.data.reading import Examples, Reading
from mnist_exp.errors import InputError, UnknownLabel, suggest
from mnist_exp.portable.cells import SHEET_ERRORS, Cells, Table, column_key
from mnist_exp.spec.sweep import NONE, DataSpec
from mnist_exp.text import plural

LABEL_NAMES = ("label", "labels", "target", "class", "y", "outcome", "species", "diagnosis")
ROW_NUMBER = re.compile(r"unnamed:_\d+|_?index(_level_\d+_?)?|level_0|row(_?(number|num|no|id))?|#")
ID_NAME = re.compile(
    r"(.*_)?(id|uuid|guid|key|no\.?|nr\.?|num|number|index|idx)|id_.*"
    r"|(user|customer|client|patient|passenger|order|item|product|record|sample|case|employee)id"
)
UNNAMED_LABEL = "(label)"  # the column for labels that came apart from their frame
LARGE = 10_000
FEW_VALUES = 100
LONGEST_LABEL = 200
PIXELS = 64  # a headerless table with at least so many byte columns has its label first


def read(train: Table, test: Table | None, spec: DataSpec) -> Reading:
    for table in filter(None, (train, test)):
        table.declared_decimal = spec.decimal
    ignored = {named(train, name, "ignore").name for name in spec.ignore}
    finds_ids = (spec.id or "").lower() != "none"
    ids = [named(train, spec.id, "id")] if spec.id and finds_ids else []
    left_out = dict.fromkeys(ignored, "left out: listed under `ignore`")
    left_out |= {column.name: "left out: the id" for column in ids}
    free = [column for column in train.columns if column.name not in left_out]
    label = named(train, spec.label, "label") if spec.label else _obvious_label(train, free)
    notes = [*train.notes, *([] if spec.label else [f"The label is the column `{label.name}`."])]
    declared = {named(train, name, "types").name for name in spec.types or ()}
    if spec.time not in (None, NONE):
        declared.add(named(train, str(spec.time), "time").name)
    for column in (c for c in free if c is not label and finds_ids and c.name not in declared):
        is_first = column is train.columns[0] and not train.has_header
        if reason := _why_an_id(column, is_first):
            ids.append(column)
            left_out[column.name] = f"left out: {reason}"
            notes.append(f"Column `{column.name}` is left out: {reason}.")
    left_out[label.name] = "the label"
    if test and test.find(label.name) is None:
        raise InputError(
            f"{test.origin}: has no column `{label.name}`, so it cannot score a model. "
            "Remove `data.test`, and label this file with `mnist-exp predict` afterwards."
        )

    features = replace(train, columns=[c for c in train.columns if c.name not in left_out])
    decimal = train.likely_decimal = spec.decimal or train.decimal or features.proven_decimal
    if test:
        notes += test.notes
        test.likely_decimal = test.proven_decimal or decimal

    def examples(table: Table) -> Examples:
        table = _labelled_rows(table, label.name, notes)
        return Examples(table, _labels(table, label.name), table.origin)

    columns = {column.name: left_out.get(column.name, "") for column in train.columns}
    named_ids = sorted(ids, key=lambda column: bool(ROW_NUMBER.fullmatch(column_key(column.name))))
    id_name = named_ids[0].name if ids else None
    files = examples(train), examples(test) if test else None
    return Reading(*files, notes, columns, label.name, id_name, decimal)


def read_frames(arrays: dict[str, Any], spec: DataSpec) -> Reading:
    """pandas frames from Python, with their labels apart."""

    def table(part: str) -> Table:
        x, y = pd.DataFrame(arrays[f"x_{part}"]), np.ravel(np.asarray(arrays.get(f"y_{part}", ())))
        if len(x) != len(y):
            raise InputError(f"data: x_{part} has {len(x):,} rows, but y_{part} has {len(y):,}.")
        return Table.from_frame(x.assign(**{UNNAMED_LABEL: y}), f"data, x_{part}")

    test = table("test") if "x_test" in arrays else None
    return read(table("train"), test, replace(spec, label=UNNAMED_LABEL))


def named(table: Table, name: str, key: str) -> Cells:
    column = table.find(name)
    if column is None:
        remedy = suggest(name, (each.name for each in table.columns))
        raise InputError(
            f"{table.origin}: `data.{key}` names `{name}`, which is no column. {remedy}"
        )
    return column


def _obvious_label(table: Table, columns: list[Cells]) -> Cells:
    if len(columns) < 2:
        raise InputError(
            f"{table.origin}: needs a label column and at least one other. "
            "Separate the columns with commas, semicolons or tabs."
        )
    stem = column_key(Path(table.origin).name.partition(".")[0])
    for names in (LABEL_NAMES[:3], (stem, f"{stem}ed", f"is_{stem}"), LABEL_NAMES):
        matches = [column for column in columns if column_key(column.name) in names]
        if len(matches) != 1:
            continue
        if names == LABEL_NAMES[:3] or matches[0] is columns[-1] or _has_few_values(matches[0]):
            return matches[0]
    if len(columns) > PIXELS and all(column.values.dtype == np.uint8 for column in columns[1:]):
        # The label is at the end where small numbers are spread evenly; a corner pixel is blank.
        ends = [c for c in (columns[0], columns[-1]) if _has_few_values(c) and _top_share(c) < 0.8]
        if len(ends) == 1:
            return ends[0]
    candidates = list(filter(_has_few_values, columns))
    last = columns[-1]
    # Where a table ends in a measurement, that may as well be the label.
    is_amid = candidates and candidates[0] is not columns[0] and candidates[0] is not last
    if len(candidates) == 1 and not (is_amid and candidates[0].is_number.all()):
        return candidates[0]
    if not any(column is last for column in candidates):
        candidates = [*candidates, last] if candidates else columns
    listed = [f"`{each.name}` ({len(each.texts)} values)" for each in candidates[-20:]]
    raise UnknownLabel(table.origin, ", ".join(listed))


def _has_few_values(column: Cells) -> bool:
    most = min(FEW_VALUES, max(3, len(column.values) / 10))
    if column.has_fractions or not 2 <= column.distinct <= most:
        return False
    if column.is_typed:
        return True
    return not column.is_date.any() and not (np.nan_to_num(column.readings["point"]) % 1).any()


def _top_share(column: Cells) -> float:
    return float(np.bincount(column.codes).max() / len(column.codes))


def name_key(column: Cells) -> str:
    """With `customerID` as `customer_id`."""
    return column_key(re.sub(r"(?<=[a-z])(?=I[dD]$|No$|Number$)", "_", column.name))


def _why_an_id(column: Cells, is_first_without_header: bool) -> str | None:
    if column.has_fractions:
        return None
    key, rows = name_key(column), len(column.values)
    if key.startswith(("unnamed:", "_index_level")) and column.is_number.all():
        return "it has no name, so it is taken for a row number"
    if (column.values.dtype == np.uint8 and rows > 600) or column.distinct < 0.2 * rows:
        return None  # too few values to tell rows apart
    distinct = column.distinct / rows
    numbers = column.numbers if column.is_typed else column.readings["point"][column.codes]
    is_whole = bool((numbers % 1 == 0).all()) if np.isfinite(numbers).all() else False
    is_text = not column.is_typed and column.is_number.mean() < 0.5 and column.is_date.mean() < 0.5
    if ROW_NUMBER.fullmatch(key) or (ID_NAME.fullmatch(key) and distinct > 0.5):
        return "it is an id" if is_whole or is_text or key.endswith("id") else None
    if is_text and distinct > 0.9 and rows >= 20:
        return "nearly every row has its own text, like an id or a name"
    if is_whole and is_first_without_header and distinct > 0.9 and np.median(numbers) >= LARGE:
        return "it comes first, with large distinct numbers, like an id (`data.types` keeps it)"
    if is_whole and distinct == 1 and rows >= 10:
        steps = np.diff(numbers)
        has_one_step = np.mean(steps == np.median(steps)) > 0.5
        if has_one_step or np.ptp(numbers) < 1.5 * rows:
            return "it counts the rows (if it is a real feature, set `data.id` to `none`)"
    return None


def _labelled_rows(table: Table, name: str, notes: list[str]) -> Table:
    column = table.find(name)
    assert column is not None
    # "None" and "NA" can be classes; "-" and "." too.
    is_blank = column.texts.str.casefold().isin(("", "nan", "n/a", "null", "?", *SHEET_ERRORS))
    is_blank |= (column.texts == "NA") & (column.is_number.mean() >= 0.5)
    missing = is_blank.to_numpy()[column.codes]
    if missing.all():
        raise InputError(f"{table.origin}: no row has a label in `{name}`. Name another column.")
    if not missing.any():
        return table
    notes.append(
        f"{Path(table.origin).name}: {plural(int(missing.sum()), 'row')} with no label left out, "
        f"the first at {table.row_name(int(missing.argmax()))}."
    )
    return table.take(~missing)


def _labels(table: Table, name: str) -> Array:
    column = table.find(name)
    assert column is not None
    if column.is_typed and not column.is_from_text:
        return column.values.to_numpy(float if column.values.dtype.kind == "f" else None)
    return column.texts.str[:LONGEST_LABEL].to_numpy(str)[column.codes]
