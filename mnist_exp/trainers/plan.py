"""A trial's timetable, from its config and the data's size alone."""

import math
from dataclasses import dataclass

REDUCTION = 3  # each rung is this many times as far in as the one before
DEEPEST = 3
MIN_UPDATES = 10
DEEP_UPDATES = 100  # before a rung that is earlier than a ninth of the length


@dataclass(frozen=True)
class Plan:
    examples: int
    batch: int
    steps: int
    size: int  # how many weights the model has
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
