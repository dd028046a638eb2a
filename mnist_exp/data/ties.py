"""What ties rows together, so that a random split would leak: time, and groups."""

import re
from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.reading import Reading
from mnist_exp.errors import InputError
from mnist_exp.spec.sweep import NONE, DataSpec

FOLDER = "folder"  # stands for a group column, where pictures lie in subfolders of their class
FEWEST_GROUPS, LARGEST_GROUP = 30, 0.1
FEWEST_TIMES = 10
SUBJECTS = "patient|subject|participant|user|customer|client|account|member|device|session|serial"
GROUP_NAME = re.compile(
    rf"(.*_)?(id|uuid|guid)|id_.*|(.*_)?({SUBJECTS})_?(id|key|no\.?|nr\.?|num|number)"
    r"|patient|subject|participant"
)


@dataclass(frozen=True)
class Tie:
    name: str
    values: Array  # per row of the training file: a time, or a group's code


def find_time(reading: Reading, spec: DataSpec) -> Tie | None:
    table = reading.train.x
    if spec.time == NONE or (spec.time is None and isinstance(table, np.ndarray)):
        return None
    if isinstance(table, np.ndarray):
        raise InputError(f"`data.time` names a column, and {reading.train.origin} has none.")
    from mnist_exp.data import features, tables

    if spec.time:
        cells = tables.named(table, spec.time, "time")
        is_date = features.kind_of(cells, []) == "date"
        times = table.days(cells, table.day_comes_first(cells)) if is_date else table.numbers(cells)
        if np.isnan(times).any():
            where = f"{table.origin}, {table.row_name(int(np.isnan(times).argmax()))}"
            raise InputError(
                f"{where}: `{cells.name}` is empty, so the row has no time. Fill it in."
            )
        return Tie(cells.name, times)
    # What the file asks for outranks what is found.
    if spec.group not in (None, NONE) or (spec.folds or 1) > 1 or reading.validation:
        return None
    for cells in (each for each in table.columns if not reading.columns[each.name]):
        if cells.is_typed or len(cells.texts) < FEWEST_TIMES or not cells.is_date.all():
            continue
        times = table.days(cells, table.day_comes_first(cells))
        if (np.diff(times) >= 0).all() or (np.diff(times) <= 0).all():
            return Tie(cells.name, times)
    return None


def find_group(reading: Reading, spec: DataSpec) -> Tie | None:
    """Of several, the one with the fewest groups, which keeps the most together."""
    if spec.group == NONE:
        return None
    candidates = _candidates(reading, spec)
    if spec.group:
        return candidates[0]

    def is_group(tie: Tie) -> bool:
        sizes = np.bincount(tie.values)
        is_even = 1 < sizes.max() <= LARGEST_GROUP * len(tie.values)
        return len(sizes) >= FEWEST_GROUPS and is_even

    return min(filter(is_group, candidates), key=lambda tie: tie.values.max(), default=None)


def _candidates(reading: Reading, spec: DataSpec) -> list[Tie]:
    table, folders = reading.train.x, reading.train.folders
    if isinstance(table, np.ndarray):
        if spec.group and (folders is None or spec.group.lower() != FOLDER):
            raise InputError(
                f"`data.group` names a column, and {reading.train.origin} has none. For pictures, "
                f"put each group in a subfolder of its class, and write `group: {FOLDER}`."
            )
        return [] if folders is None else [Tie(FOLDER, _codes(folders))]
    from mnist_exp.data import tables

    if spec.group:
        columns = [tables.named(table, spec.group, "group")]
    else:
        declared = [table.find(name) for name in spec.types or ()]
        columns = [
            cells
            for cells in table.columns
            if (GROUP_NAME.fullmatch(tables.name_key(cells)) or cells.name == reading.id)
            and cells.name != reading.label
            and not cells.has_fractions
            and not any(cells is each for each in declared)
        ]
    return [Tie(each.name, _codes(each.words.to_numpy(str)[each.codes])) for each in columns]


def _codes(names: Array) -> Array:
    """A row with no name is a group of its own."""
    codes = np.unique(names, return_inverse=True)[1]
    nameless = np.flatnonzero(names == "")
    codes[nameless] = codes.max() + 1 + np.arange(len(nameless))
    return renumbered(codes)


def renumbered(codes: Array) -> Array:
    """From 0, in the order of first appearance."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def joined(first: Array, second: Array) -> Array:
    """The groups that result when rows are tied by either of two groupings."""
    codes = np.arange(len(first))
    while True:
        before = codes
        for grouping in (first, second):
            least = np.full(grouping.max() + 1, len(codes))
            np.minimum.at(least, grouping, codes)
            codes = least[grouping]
        if (codes == before).all():
            return renumbered(codes)
