"""The kinds of value in a sweep file. Each reads a node, or says what it wanted."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, Protocol

from mnist_exp.errors import suggest
from mnist_exp.spec.document import NUMBER, Node

MAX_LAYERS = 64
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Rule(Protocol):
    def read(self, node: Node) -> Any: ...

    def describe(self) -> str: ...


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    whole: bool = False
    open_low: bool = False
    open_high: bool = False
    word: str = ""  # a word that may stand in for the number

    def describe(self) -> str:
        low, high = (f"{n:,.0f}" if n % 1 == 0 else f"{n:g}" for n in (self.low, self.high))
        return (
            f"a {'whole ' if self.whole else ''}number {'above' if self.open_low else 'from'} {low}"
            f"{', below' if self.open_high else ' up to'} {high}"
            + (f", or `{self.word}`" if self.word else "")
        )

    def read(self, node: Node) -> Any:
        text = node.text(self.describe())
        if text.lower() == self.word:
            return self.word
        try:
            number = float(text)
        except ValueError:
            remedy = "Write decimals with a point and no thousands marks, as in 0.01 or 1e-4."
            raise node.expected(self.describe(), remedy) from None
        at_open_end = (self.open_low and number == self.low) or (
            self.open_high and number == self.high
        )
        if not self.low <= number <= self.high or at_open_end:
            raise node.expected(self.describe(), "Choose a value in that range.")
        if self.whole and not number.is_integer():
            raise node.expected(self.describe(), f"Try {math.ceil(number)}.")
        return int(number) if self.whole else number


@dataclass(frozen=True)
class Word:
    words: tuple[str, ...]
    hints: dict[str, str] = field(default_factory=dict)  # other tools' spelling -> ours

    def describe(self) -> str:
        return ", ".join(f"`{word}`" for word in self.words)

    def read(self, node: Node) -> str:
        word = node.text(f"one of {self.describe()}").lower()
        if word not in self.words:
            hint = f"Write `{self.hints[word]}`." if word in self.hints else None
            raise node.error(f"unknown value `{word}`. {hint or suggest(word, self.words)}")
        return word


class Flag:
    def describe(self) -> str:
        return "`true`, `false`"

    def read(self, node: Node) -> bool:
        word = node.text("true or false").lower()
        if word not in FLAGS:
            raise node.expected("true or false")
        return FLAGS[word]


WIDTH = Number(1, 1_000_000_000, whole=True)
DEPTH = Number(0, MAX_LAYERS, whole=True)


class Sizes:
    def describe(self) -> str:
        return "a list of layer widths"

    def read(self, node: Node) -> tuple[int, ...]:
        widths = node.items("a list of layer widths, such as [256, 128], or [] for none")
        if len(widths) > MAX_LAYERS:
            raise node.error(f"at most {MAX_LAYERS} layers, found {len(widths):,}. Use fewer.")
        if any(isinstance(width.value, list) for width in widths):
            raise node.error("to sweep over several, write {choices: [[128], [256, 128]]}.")
        return tuple(WIDTH.read(width) for width in widths)


class Free:
    """Of a param that only the user's code knows: a value has the type that it looks like."""

    def describe(self) -> str:
        return "numbers, text, `true`, `false`, `null` or lists of those"

    def read(self, node: Node) -> Any:
        if isinstance(node.value, dict):
            raise node.expected(self.describe())
        if isinstance(node.value, list):
            return tuple(map(self.read, node.value))
        if node.value is None or node.is_quoted:
            return node.value
        if not NUMBER.match(node.value):
            return {"true": True, "false": False}.get(node.value.lower(), node.value)
        number = ANY_NUMBER.read(node)
        return (
            int(node.value) if node.value.lstrip("+-").isdigit() and abs(number) < 2**63 else number
        )


ANY_NUMBER = Number(-1e300, 1e300)


def read_duration(node: Node) -> float | None:
    """Seconds, from `90s`, `10m`, `1h30m` or a bare number of seconds."""
    wanted = "a time above 0, such as 90s, 10m or 2h"
    text = node.text(wanted).lower().replace(" ", "")
    if text == "none":
        return None
    part = r"(\d+(?:\.\d+)?)(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|$)"
    seconds = sum(float(n) * SECONDS[unit[:1] or "s"] for n, unit in re.findall(part, text[:40]))
    if re.sub(part, "", text[:40]) or seconds <= 0:
        raise node.expected(wanted)
    return seconds
