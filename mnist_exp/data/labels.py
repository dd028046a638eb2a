"""From labels as they were written to the task, and class indices or quantities."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.reading import MAX_CLASSES, Examples, Reading
from mnist_exp.errors import InputError, suggest
from mnist_exp.portable.predictor import Inputs
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.text import plural

FEWEST_ROWS = 10  # for regression
WELL_FILLED = 10  # examples of a class


def read(reading: Reading, spec: DataSpec) -> tuple[Array, Inputs]:
    """The labels of one file after the other, and what they stand for."""
    train, task = reading.train, spec.task
    where = f"{train.origin}: the label" + (f" `{reading.label}`" if reading.label else "")
    least = 2 if reading.test else 3
    spellings = _spellings(train)
    if task is None:
        task = "regression" if _is_quantity(reading, spellings, least) else "classification"
        other = "classification" if task == "regression" else "regression"
        is_choice = task == "regression" or all(isinstance(key, float) for key in spellings)
        reading.notes.append(
            f"The task is {task}: the label has {len(spellings):,} different values."
            + (f" For {other}, set `data.task`." if is_choice else "")
        )
    if len(spellings) < 2:
        raise InputError(f"{where} is always `{train.labels[0]}`. At least two values are needed.")
    if task == "regression":
        if len(train.labels) < FEWEST_ROWS:
            raise InputError(
                f"{where} has under {FEWEST_ROWS} examples, too few to split. Add more."
            )
        y = np.concatenate([_quantities(file, reading.label) for file in reading.files()])
        return y, Inputs(task="regression", classes=[])
    classes = _find_classes(spellings, len(train.labels), where)
    encoded = [classes.encode(file) for file in reading.files()]
    _check_class_sizes(encoded[0], classes.names, train, least)
    positive = _positive(spec.positive, classes, encoded[0])
    inputs = Inputs(task="classification", classes=classes.names, positive=positive)
    return np.concatenate(encoded), inputs


def _positive(name: str | None, classes: "Classes", y: Array) -> int | None:
    """Of two classes, the one that is looked for: the rarer, or in a tie the later one."""
    if name is None:
        return int(y.mean() <= 0.5) if len(classes.names) == 2 else None
    if len(classes.names) != 2:
        raise InputError(
            f"`data.positive` is for two classes, and there are {len(classes.names)}. Remove it."
        )
    if _key(name) not in classes.index:
        raise InputError(
            f"`data.positive` names `{name}`, which is no class. {suggest(name, classes.names)}"
        )
    return classes.index[_key(name)]


@dataclass(frozen=True)
class Classes:
    names: list[str]
    index: dict[float | str, int]

    def encode(self, examples: Examples) -> Array:
        values, first, inverse = np.unique(examples.labels, return_index=True, return_inverse=True)
        for value, row in zip(values, first, strict=True):
            if _key(value) not in self.index:
                raise InputError(
                    f"{examples.origin}: the label `{value}` (example {row + 1:,}) is not in the "
                    "training data. Correct it, or add examples of it there."
                )
        return np.array([self.index[_key(value)] for value in values], np.int32)[inverse]


def _key(label: object) -> float | str:
    """Labels that differ only in case, spacing or `1` against `1.0` are one class."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    try:
        number = float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) else text


Spellings = dict[float | str, Counter[str]]


def _spellings(examples: Examples) -> Spellings:
    spellings: Spellings = {}
    for value, count in zip(*np.unique(examples.labels, return_counts=True), strict=True):
        spellings.setdefault(_key(value), Counter())[str(value).strip()] += int(count)
    return spellings


def _has_too_many(spellings: Spellings, rows: int) -> bool:
    fractions = any(isinstance(key, float) and not key.is_integer() for key in spellings)
    return len(spellings) > min(MAX_CLASSES, max(20, rows / (20 if fractions else 3)))


def _is_quantity(reading: Reading, spellings: Spellings, least: int) -> bool:
    """Numbers that cannot be classes: there are too many, or some are too rare."""
    train = reading.train
    counts = [each.total() for each in spellings.values()]
    rare = [count for count in counts if count < least]
    # A quantity's values thin out towards its ends. One odd label among full classes is a slip.
    is_slip = sum(rare) <= 2 and all(n < least or n >= WELL_FILLED for n in counts)
    if not _has_too_many(spellings, len(train.labels)) and (not rare or is_slip):
        return False
    if isinstance(train.x, np.ndarray):
        return all(isinstance(key, float) for key in spellings)
    cells = train.x.find(str(reading.label))
    assert cells is not None
    return cells.is_typed or cells.is_number[cells.codes].mean() >= 0.9


def _quantities(examples: Examples, label: str | None) -> Array:
    if isinstance(examples.x, np.ndarray):
        keys = [_key(value) for value in examples.labels]
        for index, key in enumerate(keys):
            if isinstance(key, str):
                raise InputError(
                    f"{examples.origin}: the label `{key}` (index {index:,}) is not a finite "
                    "number. Correct it, or set `data.task` to `classification`."
                )
        return np.array(keys)
    table, cells = examples.x, examples.x.find(str(label))
    assert cells is not None
    if not cells.is_typed and not cells.is_number.all():
        problem = "is not a number, which regression needs. Correct it, or remove the row."
        raise table.error(cells, ~cells.is_number, problem)
    return table.numbers(cells)


def _find_classes(spellings: Spellings, rows: int, where: str) -> Classes:
    if _has_too_many(spellings, rows):
        some = [next(iter(each)) for each in spellings.values()]
        raise InputError(
            f"{where} has too many classes: {len(spellings):,} different values in {rows:,} rows, "
            f"such as `{some[0]}` and `{some[-1]}`; at most {MAX_CLASSES:,} can be learned. Group "
            "them, name another column with --label, or set `data.task` to `regression`."
        )
    keys = sorted(spellings, key=lambda key: (isinstance(key, str), key))
    names = [
        str(int(key))
        if isinstance(key, float) and key.is_integer()
        else spellings[key].most_common(1)[0][0]
        for key in keys
    ]
    return Classes(names, {key: index for index, key in enumerate(keys)})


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
