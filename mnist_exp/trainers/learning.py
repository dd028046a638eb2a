"""Train one stretch of one run: config, state and a stopping point in; state and points out."""

import hashlib
import math
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mnist_exp.arrays import Array, Weights
from mnist_exp.spec.params import Config
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Leg
from mnist_exp.trainers.reports import LegReport, Point
from mnist_exp.trainers.validation import Validation

# All that NumPy raises for a damaged file of arrays.
DAMAGE = (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError, OSError)


@dataclass(frozen=True)
class NetworkState:
    """All that a network's run carries from one leg to the next."""

    step: int
    weights: Weights
    slots: Weights  # the optimizer's, and whatever else only training needs
    best: Point | None = None
    best_weights: Weights | None = None  # None while they are `weights`
    average: Weights | None = None  # of the epochs so far, under `weight_averaging`


class Learner(Protocol):
    """A network, or one for each fold, with its optimizer and its rows."""

    config: Config
    plan: Plan

    def first_state(self) -> NetworkState: ...

    def load(self, arrays: Weights) -> None: ...

    def read(self, names: Iterable[str]) -> Weights: ...

    def train(self, start: int, stop: int) -> float:
        """The loaded weights, within one epoch. Returns the mean loss of the updates."""

    def validate(self) -> tuple[Array, float]:
        """The raw outputs for `Splits.validation`, and their mean loss."""


def weights_hash(arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def has_hash(read: Callable[[], Iterable[Array]], expected: str) -> bool:
    try:
        return weights_hash(read()) == expected
    except DAMAGE:
        return False


def is_finite(weights: Weights) -> bool:
    return all(np.isfinite(array).all() for array in weights.values())


def run_leg(
    learner: Learner, validation: Validation, leg: Leg, state: NetworkState | None
) -> tuple[LegReport, NetworkState | None]:
    began, plan = time.perf_counter(), learner.plan
    state = state or learner.first_state()
    step, best, best_weights = state.step, state.best, state.best_weights or state.weights
    average, is_averaging = state.average, bool(leg.config["weight_averaging"])
    points: list[Point] = []

    def diverged(what: str) -> tuple[LegReport, None]:
        reason = f"{what} stopped being finite within {step:,} updates"
        return LegReport(points, time.perf_counter() - began, reason), None

    learner.load(state.weights | state.slots)
    for stop in _stops(plan, leg, step):
        train_loss, step = learner.train(step, stop), stop
        if is_averaging:
            weights = learner.read(state.weights)
            learner.load(mean := _averaged(learner, average, weights, step))
            average = average if step % plan.steps_per_epoch else mean
        outputs, val_loss = learner.validate()
        values = {"train_loss": train_loss, "val_loss": val_loss}
        if all(map(math.isfinite, values.values())) and np.isfinite(outputs).all():
            values |= validation.scores(outputs)
        if validation.metric.name not in values or not all(map(math.isfinite, values.values())):
            return diverged("the loss")
        examples = plan.examples_seen(step)
        points.append(Point(step, examples, examples / plan.examples, time.time(), values))
        if _may_be_kept(learner, step) and not (best and validation.is_as_good(best, points[-1])):
            best, best_weights = points[-1], learner.read(state.weights)
        if is_averaging:
            learner.load(weights)

    is_at_best = best is points[-1] and not is_averaging
    weights = best_weights if is_at_best else learner.read(state.weights)
    if not is_finite(weights):
        return diverged("a weight")
    if step < plan.steps:
        earlier = best_weights if best and not is_at_best else None
        state = NetworkState(step, weights, learner.read(state.slots), best, earlier, average)
        return LegReport(points, time.perf_counter() - began), state

    assert best is not None
    if not is_at_best:
        learner.load(best_weights)
        outputs = learner.validate()[0]
    outcome = validation.outcome(outputs, best.epoch, weights_hash(best_weights.values()))
    report = LegReport(points, time.perf_counter() - began, outcome=outcome)
    return report, NetworkState(step, best_weights, {})


def refit(learner: Learner, searched: Plan, epochs: float) -> Weights | None:
    """For the same share of the schedule as a run had behind it at its best. None: it diverged."""
    share = epochs * searched.examples / searched.examples_seen(searched.steps)
    weights = weights_after(learner, max(1, round(share * learner.plan.steps)))
    return weights if is_finite(weights) else None


def weights_after(learner: Learner, steps: int) -> Weights:
    state, per_epoch, average = learner.first_state(), learner.plan.steps_per_epoch, None
    learner.load(state.weights | state.slots)
    for start in range(0, steps, per_epoch):
        learner.train(start, stop := min(steps, start + per_epoch))
        if learner.config["weight_averaging"]:
            average = _averaged(learner, average, learner.read(state.weights), stop)
    return average or learner.read(state.weights)


def _averaged(learner: Learner, average: Weights | None, weights: Weights, step: int) -> Weights:
    """With `weights` as the latest epoch's. The first epochs are a plain mean."""
    if average is None:
        return weights
    epochs = math.ceil(step / learner.plan.steps_per_epoch)
    share = np.float32(max(1 - learner.config["weight_averaging"], 1 / epochs))
    return {part: old + share * (weights[part] - old) for part, old in average.items()}


def _stops(plan: Plan, leg: Leg, step: int) -> Iterator[int]:
    while step < leg.stop:
        later = (point for point in leg.extra_points if point > step)
        step = min(leg.stop, (step // plan.steps_per_epoch + 1) * plan.steps_per_epoch, *later)
        yield step


def _may_be_kept(learner: Learner, step: int) -> bool:
    """Only ends of epochs compete, so the choice is the same however the trial is cut."""
    is_epoch_end = not step % learner.plan.steps_per_epoch
    return step == learner.plan.steps or (is_epoch_end and learner.config["keep"] == "best")
