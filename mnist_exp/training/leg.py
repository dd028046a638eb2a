"""Train one stretch of one trial: config, state and a stopping point in; state and points out."""

import math
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from mnist_exp.data.dataset import Array, Dataset, Part
from mnist_exp.spec.params import Config
from mnist_exp.store.records import Outcome, Point
from mnist_exp.training import randomness, scores
from mnist_exp.training.graph import NO_REWRITES, Feed, Graphs, Structure, Updates, share
from mnist_exp.training.jobs import Leg, LegReport, State
from mnist_exp.training.maths import LOSSES, OPTIMIZERS
from mnist_exp.training.model import weights_hash
from mnist_exp.training.plan import Plan, learning_rates, step_sizes

EVALUATION_ROWS = 1024  # at a time, so that activations stay in the cache

tf.config.optimizer.set_experimental_options(NO_REWRITES)
GRAPHS = Graphs()


class Evaluator:
    def __init__(self, data: Dataset, config: Config) -> None:
        self.data = data
        self.config = config
        self.structure = Structure.of(config, data.classes, data.is_8bit)
        # Multiplying by one number is several times faster than by a row of equal ones.
        self.offset, self.factor = (
            tf.constant(values if np.ptp(values) else values[:1])
            for values in data.scaling(config["scaling"])
        )

    def outputs_of(self, weights: list[Array], part: Part) -> Array:
        GRAPHS.load(weights, [])
        return self.outputs(part)

    def outputs(self, part: Part) -> Array:
        network, rows = self.structure.network, EVALUATION_ROWS
        chunks = (share(part.x[start : start + rows]) for start in range(0, len(part.y), rows))
        return np.concatenate(
            [GRAPHS.outputs(network, x, self.offset, self.factor).numpy() for x in chunks]
        )


class LegRunner(Evaluator):
    def __init__(self, data: Dataset, config: Config, seed: int) -> None:
        super().__init__(data, config)
        self.seed = seed
        self.plan = Plan.of(config, data)
        smoothing, classes = config["label_smoothing"], data.classes
        self.targets = (np.eye(classes) * (1 - smoothing) + smoothing / classes).astype(np.float32)
        self.class_weights = np.ones(classes, np.float32)
        if config["class_weight"] == "balanced":
            self.class_weights *= len(data.train.y) / classes / data.counts(data.train)

    def run(self, leg: Leg, state: State | None) -> tuple[LegReport, State | None]:
        began = time.perf_counter()
        state = state or self._first_state()
        count = len(state.weights)
        best, best_weights = state.best, state.best_weights or state.weights
        points: list[Point] = []

        def diverged(what: str, step: int) -> tuple[LegReport, None]:
            reason = f"{what} stopped being finite within {step:,} updates"
            return LegReport(points, time.perf_counter() - began, reason), None

        GRAPHS.load(state.weights, state.slots)
        feed, step = self._feed(), state.step
        for stop in self._stops(step, leg):
            total = GRAPHS.train(self.structure, feed, self._updates(step, stop))
            seen = self.plan.examples_seen(stop) - self.plan.examples_seen(step)
            outputs, step = self.outputs(self.data.validation), stop
            point = self._measure(outputs, step, total / seen, leg.metric)
            if point is None:
                return diverged("the loss", step)
            points.append(point)
            if self._is_new_best(point, best):
                best = point
                best_weights = GRAPHS.read_weights(count) if step < leg.stop else []

        weights = GRAPHS.read_weights(count)
        if not all(np.isfinite(array).all() for array in weights):
            return diverged("a weight", step)
        if step < self.plan.steps:
            slots = GRAPHS.read_slots(len(state.slots))
            state = State(step, weights, slots, best, (best and best_weights) or None)
            return LegReport(points, time.perf_counter() - began), state

        assert best is not None
        if best_weights:
            weights, outputs = best_weights, self.outputs_of(best_weights, self.data.validation)
        temperature, log_loss = scores.calibrate(outputs, self.data.validation.y)
        outcome = Outcome(
            best.score, best.val_accuracy, log_loss, temperature, best.epoch, weights_hash(weights)
        )
        return LegReport(points, time.perf_counter() - began, "", outcome), State(step, weights, [])

    def _first_state(self) -> State:
        inputs = self.data.train.x.shape[1]
        weights = randomness.first_weights(self.config, inputs, self.data.classes, self.seed)
        firsts = OPTIMIZERS[self.config["optimizer"]].slots
        return State(0, weights, [np.full_like(w, first) for first in firsts for w in weights])

    def _stops(self, step: int, leg: Leg) -> Iterator[int]:
        per_epoch = self.plan.steps_per_epoch
        while step < leg.stop:
            later = (point for point in leg.extra_points if point > step)
            step = min(leg.stop, (step // per_epoch + 1) * per_epoch, *later)
            yield step

    def _is_new_best(self, point: Point, best: Point | None) -> bool:
        """Only ends of epochs compete, so the choice is the same however the trial is cut."""
        is_last = point.step == self.plan.steps
        if self.config["keep"] == "last":
            return is_last
        if not is_last and point.step % self.plan.steps_per_epoch:
            return False
        return best is None or (point.score, -point.val_loss) > (best.score, -best.val_loss)

    def _feed(self) -> Feed:
        config, train = self.config, self.data.train
        input_mask, hidden_mask, noise = [
            share(pool) if len(pool) else tf.constant(pool)
            for pool in randomness.pools(config, self.plan.batch, train.x.shape[1], self.seed)
        ]
        return Feed(
            share(train.x),
            share(train.y),
            self.offset,
            self.factor,
            tf.constant(self.targets),
            tf.constant(self.class_weights),
            input_mask,
            hidden_mask,
            noise,
            tf.constant(self.plan.batch),
            tf.constant(config.get("momentum", 0), tf.float32),
            tf.constant(config.get("max_norm", 0), tf.float32),
        )

    def _updates(self, start: int, stop: int) -> Updates:
        config, plan = self.config, self.plan
        epoch, first = divmod(start, plan.steps_per_epoch)
        last = first + stop - start
        order = randomness.epoch_order(config, plan.examples, self.seed, epoch)
        layers = self.structure.network.layers
        windows = randomness.windows(layers, plan.steps_per_epoch, self.seed, epoch)
        steps = np.arange(start, stop)
        rates = learning_rates(config, plan.steps, steps)
        return Updates(
            tf.constant(order[first * plan.batch : last * plan.batch]),
            tf.constant(step_sizes(config, rates, steps).astype(np.float32)),
            tf.constant((1 - config["weight_decay"] * rates).astype(np.float32)),
            tf.constant(windows[first:last]),
        )

    def _measure(self, outputs: Array, step: int, train_loss: float, metric: str) -> Point | None:
        if not (math.isfinite(train_loss) and np.isfinite(outputs).all()):
            return None
        y = self.data.validation.y
        losses = LOSSES[self.config["loss"]](share(outputs), share(self.targets[y]))[0].numpy()
        val_loss = float(np.mean(losses.astype(np.float64) * self.class_weights[y]))
        if not math.isfinite(val_loss):
            return None
        examples = self.plan.examples_seen(step)
        epoch = examples / self.plan.examples
        accuracy, score = scores.accuracy(outputs, y), scores.METRICS[metric](outputs, y)
        return Point(step, examples, epoch, train_loss, val_loss, accuracy, score, time.time())
