"""A trial's timetable, from its config and the data's size alone."""

import math
from dataclasses import dataclass

import numpy as np

from mnist_exp.data.dataset import Array, Dataset
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import count_weights

REDUCTION = 3  # each rung is this many times as far in as the one before
MIN_UPDATES = 10
ADAM_BETAS = 0.9, 0.999


@dataclass(frozen=True)
class Plan:
    examples: int
    batch: int
    steps: int
    weights: int
    validation: int

    @classmethod
    def of(cls, config: Config, data: Dataset) -> "Plan":
        examples, inputs = data.train.x.shape
        batch = min(config["batch_size"], examples)
        steps = config.get("steps") or config["epochs"] * math.ceil(examples / batch)
        weights = count_weights(inputs, config["hidden_sizes"], data.classes)
        return cls(examples, batch, steps, weights, len(data.validation.y))

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.examples / self.batch)

    def examples_seen(self, step: int) -> int:
        epochs, extra = divmod(step, self.steps_per_epoch)
        return epochs * self.examples + extra * self.batch

    def rungs(self, min_epochs: float) -> dict[int, int]:
        """Step -> level, where level n is at a share of 3**-n of the length."""
        deepest = 2
        while self.steps / REDUCTION ** (deepest + 1) >= self.steps_per_epoch:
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
        """A cost model, not a clock: the same on every machine, so decisions can rest on it."""
        update = 2e-5 + 1e-6 * self.batch + self.weights * (2.6e-11 * self.batch + 4e-10)
        measure = 5e-4 + self.validation * (5e-7 + self.weights * 1.3e-11)
        return steps * update + math.ceil(steps / self.steps_per_epoch) * measure


def learning_rates(config: Config, total: int, steps: Array) -> Array:
    """The rate of each update in `steps`, counted from 0."""
    warm = round(config["warmup"] * total)
    rates = np.full(len(steps), float(config["learning_rate"]))
    if config["schedule"] == "cosine":
        rates *= 0.5 * (1 + np.cos(np.pi * np.maximum(steps - warm, 0) / max(total - warm, 1)))
    return rates * np.minimum(steps / warm, 1) if warm else rates


def step_sizes(config: Config, rates: Array, steps: Array) -> Array:
    """The rates as the update kernel takes them: Adam's with its bias correction folded in."""
    if config["optimizer"] != "adam":
        return rates
    first, second = ADAM_BETAS
    return rates * np.sqrt(1 - second ** (steps + 1.0)) / (1 - first ** (steps + 1.0))
