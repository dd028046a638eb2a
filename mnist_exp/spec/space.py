"""The search space. One walk over it serves drawing, grids, and asking whether a config fits."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from mnist_exp.spec import ranges
from mnist_exp.spec.document import Node, parse
from mnist_exp.spec.params import Config, Derived, Get, Param, Params, aliases, as_config, show
from mnist_exp.spec.ranges import Cases, Choices, Fixed, Form, Layers, Leaf, Range
from mnist_exp.spec.rules import Sizes


@dataclass(frozen=True)
class Axis:
    """One thing to draw. Each case and each layer has a name of its own, as Optuna needs."""

    name: str
    param: str
    leaf: Choices | Range
    part: str | int | None = None  # of a list of layers: "depth", or a layer's index

    def value_in(self, config: Config) -> Any:
        value = config.get(self.param)
        if value is None or self.part is None:
            return value
        if isinstance(self.part, str):
            return len(value)
        return value[self.part] if self.part < len(value) else None


Pick = Callable[[Axis], Any]


class _Outside(Exception):
    """A config's value is not on its axis."""


@dataclass(frozen=True)
class Space:
    params: Params  # the trainer's
    forms: Mapping[str, Form]  # what the file sets
    task: str | None = None  # None until the data is read
    defaults: Mapping[str, Any] = field(default_factory=dict)  # in place of the declared ones

    @property
    def swept(self) -> list[str]:
        def varies(form: Form) -> bool:
            return ranges.count(form) > 1 or (isinstance(form, Cases) and form.by in direct)

        direct = [name for name, form in self.forms.items() if ranges.count(form) > 1]
        return [name for name, form in self.forms.items() if varies(form)]

    def size(self) -> float:
        """An upper bound on the number of configs."""
        return math.prod(ranges.count(form) for form in self.forms.values())

    def for_task(self, task: str, defaults: Mapping[str, Any]) -> "Space":
        """With every default spelled out, so that a sweep can keep those that it began with."""
        params = {n: p for n, p in self.params.items() if p.task in (None, task)}
        declared = {n: p.default for n, p in params.items() if not isinstance(p.default, Derived)}
        forms = {name: form for name, form in self.forms.items() if name in params}
        return Space(self.params, forms, task, {**declared, **as_config(defaults)})

    def default(self, name: str, get: Get) -> Any:
        default = self.defaults.get(name, self.params[name].default)
        if isinstance(default, Derived):
            return default.value(get) if default.value else None
        return default

    def filled(self, config: Config) -> Config:
        """A stored config, with the default of each param that was added after it was drawn."""
        fixed = {name: Fixed(value) for name, value in config.items()}
        dropped = {name: value for name, value in config.items() if name not in self.params}
        return {**replace(self, forms=fixed).only(), **dropped}

    def draw(self, pick: Pick) -> Config:
        values: dict[str, Any] = {}

        def get(name: str) -> Any:
            if name not in values:
                param = self.params[name]
                is_for_task = self.task is None or param.task in (None, self.task)
                applies = is_for_task and param.applies(get)
                values[name] = self._value(name, get, pick) if applies else None
            return values[name]

        # To the user's code, None is a value like any other.
        own = {name for name in self.forms if name in self.params and self.params[name].is_own}
        return {name: get(name) for name in self.params if get(name) is not None or name in own}

    def _value(self, name: str, get: Get, pick: Pick) -> Any:
        form, label = self.forms.get(name), name
        if form is None:
            return self.default(name, get)
        if isinstance(form, Cases):
            # Where the other param has no effect, its first case stands in.
            case = get(form.by) if get(form.by) in form.cases else next(iter(form.cases))
            form, label = form.cases[case], f"{name}[{show(case)}]"

        def value(leaf: Leaf, suffix: str = "", part: str | int | None = None) -> Any:
            if isinstance(leaf, Fixed):
                return leaf.value
            return pick(Axis(label + suffix, name, leaf, part))

        if isinstance(form, Layers):
            depth = value(form.depth, ".depth", "depth")
            return tuple(value(form.width, f".width{i + 1}", i) for i in range(depth))
        return value(form)

    def locate(self, config: Config) -> dict[Axis, Any] | None:
        """Where on each axis a whole config lies, or None if it does not fit the space."""
        found = self._locate(config)
        return self._locate(self.filled(config)) if found is None else found

    def _locate(self, config: Config) -> dict[Axis, Any] | None:
        found: dict[Axis, Any] = {}

        def pick(axis: Axis) -> Any:
            found[axis] = axis.value_in(config)
            if found[axis] not in axis.leaf:
                raise _Outside
            return found[axis]

        try:
            return found if self.draw(pick) == config else None
        except _Outside:
            return None

    def complete(self, partial: Config, pick: Pick) -> Config:
        """A config with the values of `partial` where they fit, and the rest from `pick`."""

        def given_or_picked(axis: Axis) -> Any:
            given = axis.value_in(partial)
            return given if axis.param in partial and given in axis.leaf else pick(axis)

        return self.draw(given_or_picked)

    def nearest(self, wanted: Config) -> Config:
        """The config that is closest to these values, and to the defaults for all others."""
        # The file's own fixed values decide which of the wanted ones have an effect.
        fixed = {name: form for name, form in self.forms.items() if isinstance(form, Fixed)}
        fixed |= {name: Fixed(value) for name, value in wanted.items() if name in self.params}
        ideal = replace(self, forms=fixed).only()

        def pick(axis: Axis) -> Any:
            value = axis.value_in(ideal)
            if value is None and isinstance(axis.part, int) and ideal[axis.param]:
                value = ideal[axis.param][-1]  # a layer more than was wanted
            if isinstance(axis.leaf, Range) and not isinstance(value, int | float):
                value = axis.leaf.low
            return axis.leaf.nearest(value)

        return self.draw(pick)

    def grid(self) -> Iterator[Config]:
        """Each config once. Like an odometer, but a wheel exists only where it has an effect."""
        turns: list[int] = []
        sizes: list[int] = []

        def pick(axis: Axis) -> Any:
            if len(sizes) == len(turns):
                turns.append(0)
            turn = turns[len(sizes)]
            sizes.append(int(axis.leaf.count()))
            return (
                axis.leaf.point(turn) if isinstance(axis.leaf, Range) else axis.leaf.choices[turn]
            )

        while True:
            sizes.clear()
            yield self.draw(pick)
            while turns and turns[-1] + 1 == sizes[len(turns) - 1]:
                turns.pop()
            if not turns:
                return
            turns[-1] += 1

    def only(self) -> Config:
        """The config of a space in which nothing is swept."""
        return next(self.grid())

    def values(self, name: str) -> list[Any]:
        """The values that the file lists for a param, or its default; of ranges, the ends."""
        if name not in self.forms:
            return [self.defaults[name]] if name in self.defaults else []
        values: list[Any] = []
        for branch in ranges.branches(self.forms[name]):
            if isinstance(branch, Layers):
                values.append(
                    (max(ranges.extremes(branch.width)),) * max(ranges.extremes(branch.depth))
                )
            else:
                values.extend(ranges.extremes(branch))
        return values


def agrees(config: Config, partial: Config) -> bool:
    """Whether `config` has every value of `partial` that has an effect on it."""
    return all(config.get(name, value) == value for name, value in partial.items())


def read_space(node: Node, params: Params, is_open: bool = False) -> Space:
    """An open space also takes params of any other name, for the user's code."""
    if is_open and node.value is not None:
        own = [child.spelling for key, child in node.mapping().items() if key not in params]
        params = {**{name: Param.own(name) for name in own}, **params}
    fields = {} if node.value is None else _fields(node, params)
    forms = {name: ranges.read_form(n, params[name].rule, params) for name, n in fields.items()}
    space = Space(params, forms)
    if "epochs" in fields and "steps" in fields and not params["steps"].is_own:
        raise fields["steps"].error("`epochs` and `steps` both give the length. Keep one.")
    needs = {name: set(param.needs) for name, param in params.items()}
    for name, form in space.forms.items():
        if isinstance(form, Cases):
            needs[name].add(form.by)
            try:
                TopologicalSorter(needs).prepare()
            except CycleError:
                raise fields[name].error(
                    f"it and `{form.by}` depend on each other. Choose another param for `by`."
                ) from None
            _check_cases(space, form, fields[name])
    return space


def _fields(node: Node, params: Params) -> dict[str, Node]:
    spellings = {name.lower(): name for name in params}
    fields = node.fields(spellings, aliases(params))
    return {spellings[key]: child for key, child in fields.items()}


def parse_space(file: str, params: Params, is_open: bool = False) -> Space:
    """The space of a sweep file that the store kept."""
    return read_space(parse(file, "the stored sweep").mapping()["params"], params, is_open)


def _check_cases(space: Space, form: Cases, node: Node) -> None:
    param = space.params[form.by]
    parent = space.forms.get(form.by, Fixed(param.default))
    values: list[Any] = []
    for branch in ranges.branches(parent):
        if isinstance(branch, Fixed) and isinstance(branch.value, Derived | None):
            raise node.error(f"`by` names `{form.by}`, which the file does not set. Set it.")
        if (
            isinstance(param.rule, Sizes)
            or isinstance(branch, Layers)
            or ranges.count(branch) > 1000
        ):
            raise node.error(f"`by` needs a param with a few plain values; `{form.by}` is not one.")
        values.extend([branch.value] if isinstance(branch, Fixed) else branch.points())
    if missing := [show(value) for value in values if value not in form.cases]:
        raise node.error(f"`cases` must cover every `{form.by}`. Add: {', '.join(missing)}.")


def read_start(node: Node, space: Space) -> Config:
    """One entry of `start_from`, checked to lie inside the space."""
    fields = _fields(node, space.params)
    partial = {name: space.params[name].rule.read(child) for name, child in fields.items()}
    config = space.complete(with_cases(partial, space), lambda axis: ranges.extremes(axis.leaf)[-1])
    for name, value in partial.items():
        if config.get(name, value) != value or (name == "steps" and name not in config):
            allowed = ranges.plain(space.forms[name]) if name in space.forms else config.get(name)
            raise fields[name].error(
                f"{show(value)} is outside the space, which has {show(allowed)}. "
                f"Change it, or widen `params.{name}`."
            )
    return partial


def with_cases(partial: Config, space: Space) -> Config:
    """`partial`, plus the case that each of its conditional values needs and it leaves open."""
    values = dict(partial)
    for name, value in partial.items():
        form = space.forms.get(name)
        if isinstance(form, Cases) and form.by not in values:
            for case, branch in form.cases.items():
                alone = Space(space.params, {name: branch})
                drawn = alone.complete({name: value}, lambda axis: ranges.extremes(axis.leaf)[0])
                if drawn.get(name, value) == value and case in space.values(form.by):
                    values[form.by] = case
                    break
    return values
