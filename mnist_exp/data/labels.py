"""From the labels to the task, and to class indices or quantities."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data import classes
from mnist_exp.data.classes import Classes, as_number
from mnist_exp.data.reading import MAX_CLASSES, Examples, Reading
from mnist_exp.errors import InputError, suggest
from mnist_exp.portable.predictor import Inputs
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.text import plural

FEWEST_ROWS = 10  # for regression
WELL_FILLED = 10  # examples of a class


def read(reading: Reading, spec: DataSpec, began: list[str] | None) -> tuple[Array, Inputs]:
    """The labels of one file after the other, and what they stand for.

    `began` are the classes of a stored sweep, which it keeps if they still cover the labels.
    """
    train, task = reading.train, spec.task
    where = f"{train.origin}: the label" + (f" `{reading.label}`" if reading.label else "")
    least = 2 if reading.test else 3
    slips: list[str] = []
    sizes = classes.count(train, slips)
    if task is None:
        task = "regression" if _is_quantity(reading, sizes, least) else "classification"
        other = "classification" if task == "regression" else "regression"
        is_choice = task == "regression" or None not in map(as_number, sizes)
        reading.notes.append(
            f"The task is {task}: the label has {len(sizes):,} different values."
            + (f" For {other}, set `data.task`." if is_choice else "")
        )
    if len(sizes) < 2:
        raise InputError(f"{where} is always `{train.labels[0]}`. At least two values are needed.")
    if task == "regression":
        if len(train.labels) < FEWEST_ROWS:
            raise InputError(f"{where} has under {FEWEST_ROWS} examples, too few to split.")
        y = np.concatenate([quantities(file, reading.label) for file in reading.files()])
        return y, Inputs(task="regression", classes=[])
    if _has_too_many(sizes):
        raise InputError(
            f"{where} has too many classes: {len(sizes):,} different values in "
            f"{len(train.labels):,} rows, such as `{next(iter(sizes))}`; at most {MAX_CLASSES:,} "
            "can be learned. Group them, name another column with --label, or set `data.task` to "
            "`regression`."
        )
    reading.notes += slips
    found = Classes(list(sizes), list(sizes.values()))
    if began and None not in map((kept := Classes(began, [0] * len(began))).find, sizes):
        found = kept
    own = found.encode(train)
    _check_class_sizes(own, found.names, train, least)
    y = np.concatenate([own, *(found.encode(each, reading.notes) for each in reading.files()[1:])])
    positive = _positive(spec.positive, found, own)
    return y, Inputs(task="classification", classes=found.names, positive=positive)


def _positive(name: str | None, found: Classes, y: Array) -> int | None:
    """Of two classes, the one that is looked for: the rarer, or in a tie the later one."""
    count = len(found.names)
    if name is None:
        return int(y.mean() <= 0.5) if count == 2 else None
    if count != 2:
        raise InputError(f"`data.positive` is for two classes, and there are {count}. Remove it.")
    if (place := found.find(name)) is None:
        remedy = suggest(name, found.names)
        raise InputError(f"`data.positive` names `{name}`, which is no class. {remedy}")
    return place


def _has_too_many(sizes: dict[str, int]) -> bool:
    has_fractions = any((as_number(name) or 0) % 1 for name in sizes)
    most = max(20, sum(sizes.values()) / (20 if has_fractions else 3))
    return len(sizes) > min(MAX_CLASSES, most)


def _is_quantity(reading: Reading, sizes: dict[str, int], least: int) -> bool:
    """Numbers that cannot be classes: there are too many, or some are too rare."""
    rare = [size for size in sizes.values() if size < least]
    # A quantity's values thin out towards its ends. One odd label among full classes is a slip.
    is_slip = sum(rare) <= 2 and all(n < least or n >= WELL_FILLED for n in sizes.values())
    if not _has_too_many(sizes) and (not rare or is_slip):
        return False
    if isinstance(table := reading.train.x, np.ndarray):
        return None not in map(as_number, sizes)
    cells = table.find(str(reading.label))
    assert cells is not None
    return cells.is_typed or cells.is_number[cells.codes].mean() >= 0.9


def quantities(examples: Examples, label: str | None) -> Array:
    if isinstance(examples.x, np.ndarray):
        numbers = [as_number(str(value)) for value in examples.labels]
        if None in numbers:
            index = numbers.index(None)
            raise InputError(
                f"{examples.origin}: the label `{examples.labels[index]}` (index {index:,}) is not "
                "a finite number. Correct it, or set `data.task` to `classification`."
            )
        return np.array(numbers)
    table, cells = examples.x, examples.x.find(str(label))
    assert cells is not None
    if not cells.is_typed and not cells.is_number.all():
        problem = "is not a number, which regression needs. Correct it, or remove the row."
        raise table.error(cells, ~cells.is_number, problem)
    return table.numbers(cells)


def _check_class_sizes(y: Array, names: list[str], examples: Examples, least: int) -> None:
    counts = np.bincount(y, minlength=len(names))
    if counts.min() < least:
        smallest = int(counts.argmin())
        first = int(np.flatnonzero(y == smallest)[0])
        x = examples.x
        where = f"example {first + 1:,}" if isinstance(x, np.ndarray) else x.row_name(first)
        raise InputError(
            f"{examples.origin}: class `{names[smallest]}` ({where}) has "
            f"{plural(int(counts.min()), 'example')}, too few to split; {least} are needed. "
            "Correct the label if it is a slip, add examples, or remove the class. "
            "If the label is a quantity, set `data.task` to `regression`."
        )
