"""Train one stretch of one trial: config, state and a stopping point in; state and points out."""

import math
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from mnist_exp.arrays import Array
from mnist_exp.spec.params import Config
from mnist_exp.tasks.metrics import Metric
from mnist_exp.trainers.dense import randomness, schedule
from mnist_exp.trainers.dense.data import DenseData
from mnist_exp.trainers.dense.graph import NO_REWRITES, Feed, Graphs, Structure, Updates, share
from mnist_exp.trainers.dense.model import weights_hash
from mnist_exp.trainers.dense.network import Weights
from mnist_exp.trainers.dense.scaling import Scaling
from mnist_exp.trainers.dense.state import DenseState
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Leg
from mnist_exp.trainers.reports import LegReport, Point
from mnist_exp.trainers.validation import Validation

EVALUATION_ROWS = 1024  # at a time, so that activations stay in the cache

tf.config.optimizer.set_experimental_options(NO_REWRITES)
GRAPHS = Graphs()


class Evaluator:
    def __init__(self, data: DenseData, config: Config, scaling: Scaling) -> None:
        self.data = data
        self.structure = Structure.of(config, data.task.outputs)
        # Multiplying by one number is several times faster than by a row of equal ones.
        self.scaling = [tf.constant(values if np.ptp(values) else values[:1]) for values in scaling]

    def outputs_of(self, weights: Weights, rows: Array) -> Array:
        GRAPHS.load(weights)
        return self.outputs(rows)

    def outputs(self, rows: Array) -> Array:
        """By the weights that are loaded."""
        starts = range(0, len(rows), EVALUATION_ROWS)
        blocks = (share(self.data.x[rows[start : start + EVALUATION_ROWS]]) for start in starts)
        return np.concatenate(
            [GRAPHS.outputs(self.structure, x, *self.scaling).numpy() for x in blocks]
        )


class LegRunner(Evaluator):
    def __init__(self, data: DenseData, metric: Metric, plan: Plan, leg: Leg) -> None:
        super().__init__(data, leg.config, data.scalings[leg.config["scaling"]])
        self.plan = plan
        self.leg = leg
        self.config = leg.config
        self.targets = data.task.targets(leg.config, data.y, data.splits.train)
        self.validation = Validation(data.task, metric, leg.config, data.y, data.splits)

    def run(self, state: DenseState | None) -> tuple[LegReport, DenseState | None]:
        began = time.perf_counter()
        state = state or self._first_state()
        step, best, best_weights = state.step, state.best, state.best_weights or state.weights
        points: list[Point] = []

        def diverged(what: str) -> tuple[LegReport, None]:
            reason = f"{what} stopped being finite within {step:,} updates"
            return LegReport(points, time.perf_counter() - began, reason), None

        GRAPHS.load(state.weights | state.slots)
        feed = self._feed()
        for stop in self._stops(step):
            total_loss = GRAPHS.train(self.structure, feed, self._updates(step, stop))
            seen = self.plan.examples_seen(stop) - self.plan.examples_seen(step)
            step = stop
            outputs = self.outputs(self.data.splits.validation)
            point = self._measure(outputs, step, total_loss / seen)
            if point is None:
                return diverged("the loss")
            points.append(point)
            if self._is_new_best(point, best):
                best, best_weights = point, GRAPHS.read(state.weights)

        is_at_best = best is points[-1]
        weights = best_weights if is_at_best else GRAPHS.read(state.weights)
        if not all(np.isfinite(array).all() for array in weights.values()):
            return diverged("a weight")
        if step < self.plan.steps:
            earlier = best_weights if best and not is_at_best else None
            state = DenseState(step, weights, GRAPHS.read(state.slots), best, earlier)
            return LegReport(points, time.perf_counter() - began), state

        assert best is not None
        if not is_at_best:
            outputs = self.outputs_of(best_weights, self.data.splits.validation)
        digest = weights_hash(list(best_weights.values()))
        outcome = self.validation.outcome(outputs, best.epoch, digest)
        report = LegReport(points, time.perf_counter() - began, outcome=outcome)
        return report, DenseState(step, best_weights, {})

    def _first_state(self) -> DenseState:
        structure, inputs = self.structure, self.data.x.shape[1]
        weights = structure.network.init(self.config, inputs, structure.outputs, self.leg.seed)
        slots = {
            name: np.full_like(array, first)
            for part, array in weights.items()
            for name, first in structure.slots(part).items()
        }
        return DenseState(0, weights, slots)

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

    def _feed(self) -> Feed:
        config, x, targets = self.config, self.data.x, self.targets
        reserves = randomness.reserves(config, self.plan.batch, x.shape[1], self.leg.seed)
        input_mask, hidden_mask, noise = map(share, reserves)
        offset, factor = self.scaling
        return Feed(
            share(x),
            offset,
            factor,
            share(targets.index),
            share(targets.table),
            share(targets.weights),
            input_mask,
            hidden_mask,
            noise,
            tf.constant(self.plan.batch),
            tf.constant(config.get("momentum", 0), tf.float32),
            tf.constant(config.get("max_norm", 0), tf.float32),
        )

    def _updates(self, start: int, stop: int) -> Updates:
        config, plan, seed = self.config, self.plan, self.leg.seed
        epoch, first = divmod(start, plan.steps_per_epoch)
        last = first + stop - start
        order = randomness.epoch_order(config, self.data.splits.train, seed, epoch)
        depth = self.structure.network.depth
        windows = randomness.windows(depth, plan.steps_per_epoch, seed, epoch)
        steps = np.arange(start, stop)
        rates = schedule.learning_rates(config, plan.steps, steps)
        return Updates(
            tf.constant(order[first * plan.batch : last * plan.batch]),
            tf.constant(schedule.step_sizes(config, rates, steps).astype(np.float32)),
            tf.constant((1 - config["weight_decay"] * rates).astype(np.float32)),
            tf.constant(windows[first:last]),
        )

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
