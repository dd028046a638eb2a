"""The forms that a param takes in a sweep file, and how each is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mnist_exp.spec.document import NULLS, Node
from mnist_exp.spec.params import Params, show
from mnist_exp.spec.rules import ANY_NUMBER, DEPTH, WIDTH, Flag, Free, Number, Rule, Sizes, Word

HINTS = {
    "min": "Write `low`.",
    "min_value": "Write `low`.",
    "max": "Write `high`.",
    "max_value": "Write `high`.",
    "values": "Write `choices`.",
    "value": "Write a fixed value bare, as in `epochs: 5`.",
    "q": "Write `step`.",
} | dict.fromkeys(
    ("distribution", "sampling", "type", "scale"),
    "Write {low: a, high: b}, with `log: true` for a log scale, or {choices: [a, b]}.",
)


@dataclass(frozen=True)
class Fixed:
    value: Any


@dataclass(frozen=True)
class Choices:
    choices: tuple[Any, ...]

    def __contains__(self, value: Any) -> bool:
        return value in self.choices

    def count(self) -> float:
        return len(self.choices)

    def points(self) -> Sequence[Any]:
        return self.choices

    def nearest(self, value: Any) -> Any:
        """Numbers by their distance, layers by their total width; else the first choice."""

        def distance(choice: Any) -> float:
            if isinstance(choice, tuple) and isinstance(value, tuple):
                return abs(math.log((sum(choice) + 1) / (sum(value) + 1)))
            are_numbers = all(type(each) in (int, float) for each in (choice, value))
            return abs(choice - value) if are_numbers else math.inf

        return value if value in self else min(self.choices, key=distance)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    def __contains__(self, value: Any) -> bool:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        steps = (value - self.low) / self.step if self.step else 0
        return abs(steps - round(steps)) < 1e-8

    def count(self) -> float:
        step = self.step or self.whole
        return math.floor((self.high - self.low) / step + 1e-8) + 1 if step else math.inf

    def point(self, index: int) -> float:
        # Rounding keeps 0.1 + 2 * 0.1 at 0.3.
        return round(self.low + index * (self.step or 1), 14)

    def points(self) -> Sequence[Any]:
        return [self.point(index) for index in range(int(self.count()))]

    def share_of(self, value: float) -> float:
        """How far along the range a value lies, from 0 to 1."""
        low, here, high = map(math.log if self.log else float, (self.low, value, self.high))
        return (here - low) / (high - low)

    def nearest(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        if self.step or self.whole:
            return self.point(round((value - self.low) / (self.step or 1)))
        return value


Leaf = Fixed | Choices | Range


@dataclass(frozen=True)
class Layers:
    depth: Leaf
    width: Leaf


@dataclass(frozen=True)
class Cases:
    by: str
    cases: Mapping[Any, Leaf | Layers]


Form = Leaf | Layers | Cases


def plain(form: Form) -> Any:
    """The form as a sweep file spells it."""
    match form:
        case Fixed():
            return form.value
        case Choices():
            return {"choices": form.choices}
        case Range():
            extras = {"log": form.log, "step": form.step}
            return {"low": form.low, "high": form.high} | {k: v for k, v in extras.items() if v}
        case Layers():
            return {"depth": plain(form.depth), "width": plain(form.width)}
        case Cases():
            return {"by": form.by, "cases": {show(k): plain(v) for k, v in form.cases.items()}}


def branches(form: Form) -> list[Leaf | Layers]:
    return list(form.cases.values()) if isinstance(form, Cases) else [form]


def extremes(leaf: Leaf) -> tuple[Any, ...]:
    """Every value that a leaf lists, or the two ends of its range."""
    if isinstance(leaf, Range):
        return leaf.low, leaf.high
    return leaf.choices if isinstance(leaf, Choices) else (leaf.value,)


def count(form: Form) -> float:
    """How many values the form can take, at most."""
    match form:
        case Fixed():
            return 1
        case Layers():
            depths = [form.depth.value] if isinstance(form.depth, Fixed) else form.depth.points()
            return sum(count(form.width) ** depth for depth in depths)
        case Cases():
            return max(count(case) for case in form.cases.values())
    return form.count()


def read_form(node: Node, rule: Rule, params: Params) -> Form:
    if isinstance(node.value, dict) and node.value.keys() & {"by", "cases"}:
        fields = _all_of(node, ("by", "cases"))
        spellings = {name.lower(): name for name in params}
        by = spellings[Word(tuple(spellings)).read(fields["by"])]
        cases = {
            params[by].rule.read(_key_of(case)): _read_branch(case, rule)
            for case in fields["cases"].mapping().values()
        }
        return Cases(by, cases)
    return _read_branch(node, rule)


def _key_of(case: Node) -> Node:
    return Node(None if case.spelling in NULLS else case.spelling, case.place, case.key)


def _all_of(node: Node, keys: tuple[str, str], optional: tuple[str, ...] = ()) -> dict[str, Node]:
    fields = node.fields((*keys, *optional), HINTS)
    for key in keys:
        if key not in fields:
            raise node.error(f"`{keys[0]}` and `{keys[1]}` go together. Add `{key}`.")
    return fields


def _read_branch(node: Node, rule: Rule) -> Leaf | Layers:
    keys = node.value.keys() if isinstance(node.value, dict) else set()
    is_own_layers = isinstance(rule, Free) and keys & {"depth", "width"}
    if is_own_layers or (isinstance(rule, Sizes) and keys and "choices" not in keys):
        if keys & {"low", "high"}:
            raise node.error("a range needs a depth: {depth: 1, width: {low: 32, high: 512}}.")
        fields = _all_of(node, ("depth", "width"))
        return Layers(_read_leaf(fields["depth"], DEPTH), _read_leaf(fields["width"], WIDTH))
    return _read_leaf(node, rule)


def _read_leaf(node: Node, rule: Rule) -> Leaf:
    if isinstance(node.value, list) and not isinstance(rule, Sizes | Free):
        raise node.error("a bare list is ambiguous. Write {choices: [a, b]} or {low: a, high: b}.")
    if not isinstance(node.value, dict):
        return Fixed(rule.read(node))
    fields = node.fields(("low", "high", "log", "step", "choices"), HINTS)
    if "choices" in fields:
        if len(fields) > 1:
            raise node.error("`choices` cannot be mixed with a range. Keep one or the other.")
        return _read_choices(fields["choices"], rule)
    if isinstance(rule, Free):
        ends = [rule.read(fields[key]) for key in ("low", "high", "step") if key in fields]
        # From 0 to 1 is a share, however it is written.
        is_whole = all(type(end) is int for end in ends) and ends != [0, 1]
        rule = replace(ANY_NUMBER, whole=is_whole)
    if not isinstance(rule, Number):
        raise node.error(f"has no range. Write {{choices: [...]}} from {rule.describe()}.")
    return _read_range(node, replace(rule, word=""))


def _read_choices(node: Node, rule: Rule) -> Leaf:
    values: dict[Any, None] = {}
    for item in node.items():
        value = rule.read(item)
        if value in values:
            raise item.error(f"`{show(value)}` is listed twice. Keep one.")
        values[value] = None
    if not values:
        raise node.error("the list is empty. Give at least one value.")
    return Choices(tuple(values))


def _read_range(node: Node, rule: Number) -> Leaf:
    fields = _all_of(node, ("low", "high"), ("log", "step"))
    log = "log" in fields and Flag().read(fields["log"])
    if log and (low := Number(-math.inf, math.inf, word="").read(fields["low"])) <= 0:
        least = "1" if rule.whole else "1e-5"
        raise fields["low"].error(f"a log range must start above 0, found {low:g}; try {least}.")
    low, high = rule.read(fields["low"]), rule.read(fields["high"])
    if low > high:
        raise node.error(f"`low` must not be above `high`, found {low:g} and {high:g}. Swap them.")
    if low == high:
        return Fixed(low)
    if "step" not in fields:
        return Range(low, high, log)
    if log:
        raise node.error("`step` and `log` cannot be combined. Drop one, or list `choices`.")
    step = Number(0, round(high - low, 14), rule.whole, open_low=True).read(fields["step"])
    stepped = Range(low, high, step=step)
    return replace(stepped, high=stepped.point(int(stepped.count()) - 1))
