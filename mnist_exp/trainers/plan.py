"""A trial's timetable, from its config and the data's size alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mnist_exp.spec.params import Config

REDUCTION = 3  # each rung is this many times as far in as the one before
DEEPEST = 3
MIN_UPDATES = 10
DEEP_UPDATES = 100  # before a rung that is earlier than a ninth of the length
LEG_SECONDS = 3  # by the cost model: bounds what a lost worker costs, and keeps curves live
MOST_YIELDS, OPEN_RUNGS = 100_000, 11


def count_steps(config: Config, examples: int, batch: int) -> int:
    return config.get("steps") or config["epochs"] * math.ceil(examples / batch)


@dataclass(frozen=True)
class Plan:
    examples: int
    batch: int
    steps: int
    size: int  # how many weights the exported model has
    # A cost model, not a clock: the same on every machine, so decisions can rest on it.
    update_seconds: float
    measure_seconds: float

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch)

    @property
    def total_seconds(self) -> float:
        return self.seconds(self.steps)

    def examples_seen(self, step: int) -> int:
        epochs, extra = divmod(step, self.steps_per_epoch)
        return epochs * self.examples + extra * self.batch

    def knowing(self, length: int | None) -> "Plan":
        """`length` is the most steps that a complete run has taken."""
        return self

    def next_stop(self, step: int, rungs: Iterable[int]) -> int:
        epochs = max(1, int(LEG_SECONDS / self.seconds(self.steps_per_epoch)))
        limit = (step // self.steps_per_epoch + epochs) * self.steps_per_epoch
        return min(self.steps, limit, *(rung for rung in rungs if rung > step))

    def rungs(self, min_epochs: float) -> dict[int, int]:
        """Step -> level, where level n is at a share of 3**-n of the length."""
        deepest = 2
        while self.steps / REDUCTION ** (deepest + 1) >= DEEP_UPDATES and deepest < DEEPEST:
            deepest += 1
        earliest = math.ceil(min_epochs * self.steps_per_epoch)
        rungs = {}
        for level in range(deepest, 0, -1):
            step = max(round(self.steps / REDUCTION**level), earliest)
            if MIN_UPDATES <= step < self.steps:
                rungs[step] = level
        return rungs

    def early_points(self, first_stop: int) -> tuple[int, ...]:
        """Extra steps to measure at, so that even a trial cut at `first_stop` has a curve."""
        if first_stop >= 4 * self.steps_per_epoch:
            return ()
        return tuple(sorted({first_stop // part for part in (8, 4, 2)} - {0}))

    def seconds(self, steps: int) -> float:
        measures = math.ceil(steps / self.steps_per_epoch)
        return steps * self.update_seconds + measures * self.measure_seconds


@dataclass(frozen=True)
class OpenPlan(Plan):
    """Of a function that ends when it will. A step is a yield, and `steps` only a guess."""

    examples: int = 1
    batch: int = 1
    steps: int = 1
    size: int = 0
    update_seconds: float = 1.0  # a deadline measures the true pace
    measure_seconds: float = 0.0
    is_known: bool = False

    def knowing(self, length: int | None) -> Plan:
        return replace(self, steps=length, is_known=True) if length else self

    def next_stop(self, step: int, rungs: Iterable[int]) -> int:
        return min([MOST_YIELDS, *(rung for rung in rungs if rung > step)])

    def rungs(self, min_epochs: float) -> dict[int, int]:
        """At yields 1, 3, 9 and so on; once the length is known, not at its end."""
        end = self.steps if self.is_known else MOST_YIELDS
        levels = {REDUCTION**power: OPEN_RUNGS + 1 - power for power in range(OPEN_RUNGS)}
        return {step: level for step, level in levels.items() if min_epochs <= step < end}

    def early_points(self, first_stop: int) -> tuple[int, ...]:
        return ()

    def seconds(self, steps: int) -> float:
        return max(0, steps) * self.update_seconds
