"""From labels as they were written to class indices, and the stratified split."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mnist_exp.data.dataset import MAX_CLASSES, Array, Examples
from mnist_exp.errors import InputError
from mnist_exp.text import plural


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


def find_classes(examples: Examples, where: str) -> Classes:
    values, counts = np.unique(examples.labels, return_counts=True)
    spellings: dict[float | str, Counter[str]] = {}
    for value, count in zip(values, counts, strict=True):
        spellings.setdefault(_key(value), Counter())[str(value).strip()] += int(count)
    numbers = [key for key in spellings if isinstance(key, float)]
    rows = len(examples.labels)
    fractions = any(not number.is_integer() for number in numbers)
    if len(spellings) > MAX_CLASSES or len(spellings) > max(20, rows / (20 if fractions else 3)):
        kind = "looks continuous" if len(numbers) == len(spellings) else "has too many classes"
        raise InputError(
            f"{where} {kind}: {len(spellings):,} different values in {rows:,} rows, such as "
            f"`{values[0]}` and `{values[-1]}`. This tool classifies into at most {MAX_CLASSES:,} "
            "classes. Group the values, or name another column with `data.label`."
        )
    if len(spellings) < 2:
        raise InputError(f"{where} has one class only, `{values[0]}`. At least two are needed.")
    keys = sorted(spellings, key=lambda key: (isinstance(key, str), key))
    names = [
        str(int(key))
        if isinstance(key, float) and key.is_integer()
        else spellings[key].most_common(1)[0][0]
        for key in keys
    ]
    return Classes(names, {key: index for index, key in enumerate(keys)})


def check_class_sizes(y: Array, names: list[str], examples: Examples, least: int) -> None:
    counts = np.bincount(y, minlength=len(names))
    if counts.min() < least:
        smallest = int(counts.argmin())
        first = int(np.flatnonzero(y == smallest)[0])
        x = examples.x
        where = f"example {first + 1:,}" if isinstance(x, np.ndarray) else x.row_name(first)
        raise InputError(
            f"{examples.origin}: class `{names[smallest]}` ({where}) has "
            f"{plural(int(counts.min()), 'example')}, too few to split; {least} are needed. "
            "Correct the label if it is a slip, add examples, or remove the class."
        )


def split(y: Array, rows: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Take `size` of `rows` in the classes' proportions; returns (rest, taken), in file order.

    Every class keeps at least one row on each side, which can move the size a little.
    """
    counts = np.bincount(y[rows])
    exact = counts * size / len(rows)
    quotas = np.floor(exact).astype(int)
    quotas[np.argsort(quotas - exact, kind="stable")[: size - quotas.sum()]] += 1
    quotas = np.clip(quotas, 1, counts - 1)
    shuffled = rng.permutation(rows)
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    rank = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    taken = rank < np.repeat(quotas, counts)
    return np.sort(by_class[~taken]), np.sort(by_class[taken])
