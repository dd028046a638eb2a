"""From labels as they were spelled to classes. Only a slip joins another spelling."""

import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.reading import Examples
from mnist_exp.errors import InputError

SLIP_SHARE = 0.2  # of the commonest spelling's count, at most
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.I)


def folded(label: str) -> str:
    """Without case, spacing, a full stop at the end, or a fraction of zeros."""
    text = " ".join(unicodedata.normalize("NFKC", label).split()).casefold()
    return re.sub(r"(?<=\d)\.0*$|(?<=\w)\.$", "", text)


def as_number(label: str) -> float | None:
    number = float(label.replace(",", ".")) if NUMBER.fullmatch(label.strip()) else math.nan
    return number if math.isfinite(number) else None


def spelled(labels: Array) -> tuple[list[str], Array]:
    """The distinct spellings, and each label's place among them."""
    values, inverse = np.unique(labels, return_inverse=True)
    if values.dtype.kind == "f":  # typed, so not spelled at all
        return [str(int(v)) if v.is_integer() else str(v) for v in values], inverse
    return [str(value) for value in values], inverse


def count(examples: Examples, notes: list[str]) -> dict[str, int]:
    """Each class's name and size, in the order of the network's outputs."""
    names, inverse = spelled(examples.labels)
    alike: dict[str, dict[str, int]] = defaultdict(dict)
    for name, size in zip(names, np.bincount(inverse).tolist(), strict=True):
        spellings, name = alike[folded(name)], unicodedata.normalize("NFC", name.strip())
        spellings[name] = spellings.get(name, 0) + size
    sizes, slips = {}, []
    for spellings in alike.values():
        usual, *others = sorted(spellings, key=lambda name: -spellings[name])
        sizes[usual] = spellings[usual]
        for other in others:
            if spellings[other] <= max(1, SLIP_SHARE * spellings[usual]):
                sizes[usual] += spellings[other]
                slips.append(f"`{other}` ({spellings[other]:,}) as `{usual}`")
            else:
                sizes[other] = spellings[other]
    if slips:
        notes.append(f"Rare spellings of a label are taken for slips: {', '.join(slips[:10])}.")

    def order(name: str) -> tuple[bool, float, str, str]:
        return as_number(name) is None, as_number(name) or 0, folded(name), name

    return {name: sizes[name] for name in sorted(sizes, key=order)}


@dataclass(frozen=True)
class Classes:
    names: list[str]
    sizes: list[int]

    def find(self, label: str) -> int | None:
        """The class of that spelling, else the largest that differs by a slip or only in form."""
        if (exact := unicodedata.normalize("NFC", label.strip())) in self.names:
            return self.names.index(exact)
        number = as_number(label)
        near = [n for n, name in enumerate(self.names) if folded(name) == folded(label)]
        equal = [n for n, name in enumerate(self.names) if as_number(name) == number is not None]
        return max(
            near or (equal if len(equal) == 1 else ()), key=self.sizes.__getitem__, default=None
        )

    def encode(self, examples: Examples, notes: list[str] | None = None) -> Array:
        labels, inverse = spelled(examples.labels)
        places = [self.find(label) for label in labels]
        if None in places:
            index = places.index(None)
            raise InputError(
                f"{examples.origin}: the label `{labels[index]}` (example "
                f"{np.argmax(inverse == index) + 1:,}) is not in the training data. "
                "Correct it, or add examples of it there."
            )
        pairs = zip(labels, (self.names[place or 0] for place in places), strict=True)
        if notes is not None and (other := [f"`{a}` as `{b}`" for a, b in pairs if a.strip() != b]):
            notes.append(f"{examples.origin} spells labels otherwise: {', '.join(other[:10])}.")
        return np.array(places, np.int32)[inverse]
