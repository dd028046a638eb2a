"""Running the graphs on the data: outputs for some rows, and the updates of an epoch."""

import math
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from mnist_exp.arrays import Array, Weights
from mnist_exp.spec.params import Config
from mnist_exp.trainers import schedule
from mnist_exp.trainers.dense import randomness
from mnist_exp.trainers.dense.data import DenseData
from mnist_exp.trainers.dense.graph import Feed, Graphs, Structure, Updates
from mnist_exp.trainers.dense.network import Network
from mnist_exp.trainers.learning import NetworkState
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.scaling import Scaling
from mnist_exp.trainers.tensors import share

EVALUATION_ROWS = 1024  # at a time, so that activations stay in the cache

GRAPHS = Graphs()


class Evaluator:
    def __init__(self, data: DenseData, config: Config, scaling: Scaling, members: int) -> None:
        self.data = data
        network = Network.of(config, members, data.kinds)
        self.structure = Structure.of(config, data.task.outputs, network)
        # Multiplying by one number is several times faster than by a row of equal ones.
        self.scaling = [tf.constant(values if np.ptp(values) else values[:1]) for values in scaling]

    def outputs_of(self, weights: Weights, rows: list[Array]) -> list[Array]:
        GRAPHS.load(weights)
        return self.outputs(rows)

    def outputs(self, rows: list[Array], shuffled: Array | None = None) -> list[Array]:
        """Of each loaded member, on its own rows. The `shuffled` inputs come from other rows."""
        longest, step = max(map(len, rows)), EVALUATION_ROWS // len(rows)
        padded = np.stack([np.resize(each, longest) for each in rows])
        donors = padded if shuffled is None else np.random.default_rng(0).permuted(padded, axis=1)
        blocks = []
        for start in range(0, longest, step):
            x = self.data.x[padded[:, start : start + step]]
            if shuffled is not None:
                x[..., shuffled] = self.data.x[donors[:, start : start + step, None], shuffled]
            found = GRAPHS.outputs(
                self.structure, share(x if len(rows) > 1 else x[0]), *self.scaling
            )
            blocks.append(found.numpy().reshape(*x.shape[:2], -1))
        members = np.concatenate(blocks, axis=1)
        return [outputs[: len(each)] for outputs, each in zip(members, rows, strict=True)]


class Training(Evaluator):
    """Updates of a network, or of a stack with a member for each list of `rows`."""

    def __init__(
        self, data: DenseData, config: Config, seed: int, plan: Plan, rows: list[Array]
    ) -> None:
        super().__init__(data, config, data.scalings[config["scaling"]], len(rows))
        self.config = config
        self.seed = seed
        self.plan = plan
        self.rows = rows
        self.targets = data.task.targets(config, data.y, data.splits.train)
        self._feed = self._make_feed()

    def first_state(self) -> NetworkState:
        structure, inputs = self.structure, self.data.x.shape[1]
        weights = structure.network.init(self.config, inputs, structure.outputs, self.seed)
        slots = {
            name: np.full_like(array, first)
            for part, array in weights.items()
            for name, first in structure.slots(part).items()
        }
        return NetworkState(0, weights, slots)

    def train(self, start: int, stop: int) -> float:
        total = GRAPHS.train(self.structure, self._feed, self._updates(start, stop))
        seen = self.plan.examples_seen(stop) - self.plan.examples_seen(start)
        return total / seen / len(self.rows)

    def load(self, arrays: Weights) -> None:
        GRAPHS.load(arrays)

    def read(self, names: Iterable[str]) -> Weights:
        return GRAPHS.read(names)

    def validate(self) -> tuple[Array, float]:
        outputs = np.concatenate(self.outputs(self.data.validation_rows))
        entries = self.targets.index[self.data.splits.validation]
        losses = GRAPHS.losses(self.structure, share(outputs), share(self.targets.table[entries]))
        weighted = losses.numpy().astype(np.float64) * self.targets.weights[entries]
        return outputs, float(weighted.mean()) if np.isfinite(weighted).all() else math.nan

    def _make_feed(self) -> Feed:
        config, x, targets = self.config, self.data.x, self.targets
        reserves = randomness.reserves(
            config, self.plan.batch * len(self.rows), x.shape[1], self.seed
        )
        input_mask, hidden_mask, input_noise, hidden_noise = map(share, reserves)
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
            input_noise,
            hidden_noise,
            tf.constant(np.int32(self.plan.batch)),
            tf.constant(np.float32(config.get("momentum", 0))),
            tf.constant(np.float32(config.get("max_norm", 0))),
            tf.constant(np.float32(config.get("sparsity", 0))),
        )

    def _updates(self, start: int, stop: int) -> Updates:
        config, plan, seed = self.config, self.plan, self.seed
        epoch, first = divmod(start, plan.steps_per_epoch)
        last = first + stop - start
        order = schedule.epoch_order(config, self.rows, seed, epoch)
        order = order[..., first * plan.batch : last * plan.batch]
        depth = self.structure.network.depth
        windows = randomness.windows(depth, plan.steps_per_epoch, seed, epoch)
        steps = np.arange(start, stop)
        rates = schedule.learning_rates(config, plan.steps, steps)
        return Updates(
            tf.constant(order),
            tf.constant(np.int32(order.shape[-1])),
            tf.constant(schedule.step_sizes(config, rates, steps).astype(np.float32)),
            tf.constant((1 - config["weight_decay"] * rates).astype(np.float32)),
            tf.constant(windows[first:last]),
        )
