"""The training and evaluation graphs.

Variables have no fixed shape and every number is an argument, so one trace serves all trials that
share a `Structure`, and nothing is built per trial.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from mnist_exp.arrays import Array, Tensor
from mnist_exp.spec.params import Config
from mnist_exp.trainers import scaling
from mnist_exp.trainers.dense.kernels import LOSSES, OPTIMIZERS, ops
from mnist_exp.trainers.dense.network import EPSILON, SCALE, SCALE_SPEED, Dense, Network
from mnist_exp.trainers.dense.randomness import FIRST_HIDDEN, INPUT_MASK, INPUT_NOISE
from mnist_exp.trainers.dense.traces import StoredTraces

# The params that a graph leaves out where they are 0.
SWITCHES = (
    "dropout",
    "input_dropout",
    "input_noise",
    "hidden_noise",
    "weight_decay",
    "max_norm",
    "sparsity",
)
CARRY_OVER = 0.9  # the share of a layer's mean and variance that outlasts an update


class Structure(NamedTuple):
    """All of a config that shapes the graph."""

    network: Network
    outputs: int
    scaling: str
    loss: str
    optimizer: str
    dropout: bool
    input_dropout: bool
    input_noise: bool
    hidden_noise: bool
    weight_decay: bool
    max_norm: bool
    sparsity: bool

    @classmethod
    def of(cls, config: Config, outputs: int, network: Network) -> "Structure":
        return cls(
            network=network,
            outputs=outputs,
            scaling=config["scaling"],
            loss=config["loss"],
            optimizer=config["optimizer"],
            **{name: bool(config.get(name)) for name in SWITCHES},
        )

    def slots(self, part: str) -> dict[str, float]:
        """The names and first values of the arrays that the optimizer keeps for a part."""
        firsts = () if part in self.network.statistics else OPTIMIZERS[self.optimizer].slots
        return {f"{part}/slot_{index}": first for index, first in enumerate(firsts)}


class Feed(NamedTuple):
    """What stays the same for all updates of a leg."""

    x: Tensor
    offset: Tensor
    factor: Tensor
    target_index: Tensor  # these three are a task's `Targets`
    target_table: Tensor
    target_weights: Tensor
    input_mask: Tensor
    hidden_mask: Tensor
    input_noise: Tensor
    hidden_noise: Tensor
    batch: Tensor
    momentum: Tensor
    max_norm: Tensor
    sparsity: Tensor


class Updates(NamedTuple):
    """A run of updates within one epoch."""

    order: Tensor  # the examples, batch after batch; for a stack, a row of them per member
    count: Tensor  # of the examples in a row
    step_sizes: Tensor
    shrinks: Tensor  # 1 - decay * rate
    windows: Tensor


class Graphs:
    """A worker's variables and traces."""

    def __init__(self) -> None:
        self.variables: dict[str, tf.Variable] = {}  # those that were last loaded
        self._by_rank: dict[tuple[str, int], tf.Variable] = {}
        self._call = StoredTraces(self.variables).call

    def load(self, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            if (name, array.ndim) not in self._by_rank:  # a stack's arrays have one more axis
                shape = [None] * array.ndim
                self._by_rank[name, array.ndim] = tf.Variable(array, shape=shape, trainable=False)
            self.variables[name] = self._by_rank[name, array.ndim]
            ops.AssignVariableOp(resource=self.variables[name].handle, value=array)

    def read(self, names: Iterable[str]) -> dict[str, Array]:
        return {name: tensor.numpy() for name, tensor in self._tensors(names).items()}

    def train(self, structure: Structure, feed: Feed, updates: Updates) -> float:
        """Apply the updates; returns the summed loss of their examples."""
        return float(self._call(structure, partial(self._train, structure), feed, updates))

    def outputs(self, structure: Structure, x: Tensor, offset: Tensor, factor: Tensor) -> Tensor:
        network, kind = structure.network, structure.scaling

        def forward(*scaled: Tensor) -> Tensor:
            return network.apply(self._tensors(network.parts), scaling.apply(kind, *scaled))

        return self._call((network, kind), forward, x, offset, factor)

    def losses(self, structure: Structure, outputs: Tensor, targets: Tensor) -> Tensor:
        def each(outputs: Tensor, targets: Tensor) -> Tensor:
            targets.set_shape([None, structure.outputs])
            return LOSSES[structure.loss](outputs, targets)[0]

        return self._call((structure.loss, structure.outputs), each, outputs, targets)

    def _tensors(self, names: Iterable[str]) -> dict[str, Tensor]:
        handles = {name: self.variables[name].handle for name in names}
        return {n: ops.ReadVariableOp(resource=h, dtype=tf.float32) for n, h in handles.items()}

    def _train(self, structure: Structure, feed: Feed, updates: Updates) -> Tensor:
        count = tf.size(updates.step_sizes)
        return tf.while_loop(
            lambda i, _: ops.Less(x=i, y=count),
            lambda i, total: (i + 1, total + self._step(structure, feed, updates, i)),
            (0, tf.constant(0, tf.float64)),
            parallel_iterations=1,
        )[1]

    def _step(self, structure: Structure, feed: Feed, updates: Updates, i: Tensor) -> Tensor:
        batch = _Batch(structure, feed, updates, i)
        weights = self._tensors(structure.network.parts)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            outputs = structure.network.apply(weights, batch.x, batch)
        loss, slopes = batch.loss(outputs)
        learned = {part: weights[part] for part in weights if part not in batch.statistics}
        gradients = tape.gradient(outputs, learned, output_gradients=slopes)
        if structure.sparsity:
            gradients[SCALE] += feed.sparsity * SCALE_SPEED * tf.sign(weights[SCALE])
        # While a read of the old weights is pending, an update would have to copy them.
        with tf.control_dependencies(list(gradients.values())):
            self._update(structure, feed, updates, i, gradients)
        for part, measured in batch.statistics.items():
            moved = weights[part] * CARRY_OVER + measured * (1 - CARRY_OVER)
            self.variables[part].assign(moved, read_value=False)
        return loss

    def _update(
        self,
        structure: Structure,
        feed: Feed,
        updates: Updates,
        i: Tensor,
        gradients: Mapping[str, Tensor],
    ) -> None:
        rate = _take(updates.step_sizes, i)
        shrink = _take(updates.shrinks, i) if structure.weight_decay else None
        for part, gradient in gradients.items():
            variable = self.variables[part]
            if structure.weight_decay:
                variable.assign(variable * shrink, read_value=False)
            slots = [self.variables[name].handle for name in structure.slots(part)]
            update = OPTIMIZERS[structure.optimizer].update
            update(variable.handle, gradient, rate, feed.momentum, *slots)
        for layer in structure.network.hidden if structure.max_norm else ():
            variable = self.variables[layer.kernel]
            kernel = variable.read_value()
            norms = tf.sqrt(tf.reduce_sum(tf.square(kernel), axis=-2, keepdims=True))
            limits = feed.max_norm / tf.maximum(norms, feed.max_norm)
            variable.assign(kernel * limits, read_value=False)


class _Batch:
    """The examples of one update, scaled and with their noise."""

    def __init__(self, structure: Structure, feed: Feed, updates: Updates, i: Tensor) -> None:
        self._structure = structure
        self._is_stacked = structure.network.members > 1
        start = ops.Mul(x=i, y=feed.batch)
        self._size = ops.Minimum(x=feed.batch, y=ops.Sub(x=updates.count, y=start))
        if self._is_stacked:
            rows = ops.Slice(input=updates.order, begin=[0, start], size=[-1, self._size])
        else:
            rows = ops.Slice(input=updates.order, begin=[start], size=[self._size])
        self._windows = _take(updates.windows, i)
        self._feed = feed
        self.statistics: dict[str, Tensor] = {}  # of this batch, by the network's part

        x = scaling.apply(structure.scaling, _take(feed.x, rows), feed.offset, feed.factor)
        if structure.input_dropout:
            x = ops.Mul(x=x, y=self._window(feed.input_mask, INPUT_MASK, x))
        if structure.input_noise:
            x = ops.AddV2(x=x, y=self._window(feed.input_noise, INPUT_NOISE, x))
        self.x = x

        entries = _take(feed.target_index, tf.reshape(rows, [-1]) if self._is_stacked else rows)
        self._targets = _take(feed.target_table, entries)
        self._targets.set_shape([None, structure.outputs])
        self._shares = _take(feed.target_weights, entries)

    def normalized(self, layer: Dense, z: Tensor) -> Tensor:
        if not self._structure.network.is_normalized:
            return z
        mean = tf.reduce_mean(z, -2)
        centred = z - tf.expand_dims(mean, -2)
        variance = tf.reduce_mean(tf.square(centred), -2)
        self.statistics |= {layer.mean: mean, layer.variance: variance}
        return centred * tf.expand_dims(tf.math.rsqrt(variance + EPSILON), -2)

    def with_noise(self, index: int, z: Tensor) -> Tensor:
        if not self._structure.hidden_noise:
            return z
        return ops.AddV2(x=z, y=self._window(self._feed.hidden_noise, FIRST_HIDDEN + index, z))

    def with_dropout(self, index: int, x: Tensor) -> Tensor:
        if not self._structure.dropout:
            return x
        return ops.Mul(x=x, y=self._window(self._feed.hidden_mask, FIRST_HIDDEN + index, x))

    def loss(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sum over all examples, and the slopes of each member's mean loss."""
        rows = tf.reshape(outputs, [-1, self._structure.outputs]) if self._is_stacked else outputs
        losses, slopes = LOSSES[self._structure.loss](rows, self._targets)
        shares = ops.RealDiv(x=self._shares, y=ops.Cast(x=self._size, DstT=tf.float32))
        slopes = ops.Mul(x=slopes, y=ops.ExpandDims(input=shares, axis=1))
        total = ops.Cast(
            x=ops.Sum(input=ops.Mul(x=losses, y=self._shares), axis=0), DstT=tf.float64
        )
        return total, tf.reshape(slopes, tf.shape(outputs)) if self._is_stacked else slopes

    def _window(self, reserve: Tensor, index: int, like: Tensor) -> Tensor:
        start = _take(self._windows, index)
        values = ops.Slice(input=reserve, begin=[start], size=[tf.size(like)])
        return ops.Reshape(tensor=values, shape=ops.Shape(input=like))


def _take(table: Tensor, index: Tensor) -> Tensor:
    return ops.GatherV2(params=table, indices=index, axis=0)
