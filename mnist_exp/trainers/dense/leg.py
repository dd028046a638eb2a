"""Train one stretch of one trial: config, state and a stopping point in; state and points out."""

import math
import time
from collections.abc import Iterator

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.tasks.metrics import Metric
from mnist_exp.trainers.dense.data import DenseData
from mnist_exp.trainers.dense.graph import share
from mnist_exp.trainers.dense.model import weights_hash
from mnist_exp.trainers.dense.state import DenseState
from mnist_exp.trainers.dense.training import GRAPHS, Training
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Leg
from mnist_exp.trainers.reports import LegReport, Point
from mnist_exp.trainers.validation import Validation


class LegRunner(Training):
    def __init__(self, data: DenseData, metric: Metric, plan: Plan, leg: Leg) -> None:
        super().__init__(data, leg.config, leg.seed, plan, data.training_rows)
        self.leg = leg
        self.validation = Validation(data.task, metric, leg.config, data.y, data.splits, data.units)

    def run(self, state: DenseState | None) -> tuple[LegReport, DenseState | None]:
        began = time.perf_counter()
        state = state or self.first_state()
        step, best, best_weights = state.step, state.best, state.best_weights or state.weights
        average, is_averaging = state.average, bool(self.config["weight_averaging"])
        points: list[Point] = []

        def diverged(what: str) -> tuple[LegReport, None]:
            reason = f"{what} stopped being finite within {step:,} updates"
            return LegReport(points, time.perf_counter() - began, reason), None

        GRAPHS.load(state.weights | state.slots)
        for stop in self._stops(step):
            train_loss, step = self.train(step, stop), stop
            if is_averaging:
                weights = GRAPHS.read(state.weights)
                GRAPHS.load(mean := self.averaged(average, weights, step))
                average = average if step % self.plan.steps_per_epoch else mean
            outputs = np.concatenate(self.outputs(self.data.validation_rows))
            point = self._measure(outputs, step, train_loss)
            if point is None:
                return diverged("the loss")
            points.append(point)
            if self._is_new_best(point, best):
                best, best_weights = point, GRAPHS.read(state.weights)
            if is_averaging:
                GRAPHS.load(weights)

        is_at_best = best is points[-1] and not is_averaging
        weights = best_weights if is_at_best else GRAPHS.read(state.weights)
        if not all(np.isfinite(array).all() for array in weights.values()):
            return diverged("a weight")
        if step < self.plan.steps:
            earlier = best_weights if best and not is_at_best else None
            state = DenseState(step, weights, GRAPHS.read(state.slots), best, earlier, average)
            return LegReport(points, time.perf_counter() - began), state

        assert best is not None
        if not is_at_best:
            outputs = np.concatenate(self.outputs_of(best_weights, self.data.validation_rows))
        digest = weights_hash(list(best_weights.values()))
        outcome = self.validation.outcome(outputs, best.epoch, digest)
        report = LegReport(points, time.perf_counter() - began, outcome=outcome)
        return report, DenseState(step, best_weights, {})

    def _stops(self, step: int) -> Iterator[int]:
        per_epoch = self.plan.steps_per_epoch
        while step < self.leg.stop:
            later = (point for point in self.leg.extra_points if point > step)
            step = min(self.leg.stop, (step // per_epoch + 1) * per_epoch, *later)
            yield step

    def _is_new_best(self, point: Point, best: Point | None) -> bool:
        """Only ends of epochs compete, so the choice is the same however the trial is cut."""
        is_last = point.step == self.plan.steps
        if self.config["keep"] == "last":
            return is_last
        if not is_last and point.step % self.plan.steps_per_epoch:
            return False
        return best is None or self.validation.is_better(point, best)

    def _measure(self, outputs: Array, step: int, train_loss: float) -> Point | None:
        if not (math.isfinite(train_loss) and np.isfinite(outputs).all()):
            return None
        entries = self.targets.index[self.data.splits.validation]
        losses = GRAPHS.losses(self.structure, share(outputs), share(self.targets.table[entries]))
        val_loss = float(np.mean(losses.numpy().astype(np.float64) * self.targets.weights[entries]))
        if not math.isfinite(val_loss):
            return None
        values = {"train_loss": train_loss, "val_loss": val_loss} | self.validation.scores(outputs)
        if not all(map(math.isfinite, values.values())):
            return None
        examples = self.plan.examples_seen(step)
        return Point(step, examples, examples / self.plan.examples, time.time(), values)
