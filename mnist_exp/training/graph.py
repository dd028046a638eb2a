"""The training and evaluation graphs.

Variables have no fixed shape and every number is an argument, so one trace serves all trials that
share a `Structure`, and nothing is built per trial.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from mnist_exp.data.dataset import Array, aligned
from mnist_exp.spec.params import Config
from mnist_exp.training.maths import ACTIVATIONS, LOSSES, OPTIMIZERS, Tensor, ops

# A dense layer's kernels need no rewriting, and looking for rewrites doubles a trace's cost.
NO_REWRITES = {"disable_meta_optimizer": True}


class Network(NamedTuple):
    """What a forward pass depends on."""

    layers: int  # hidden ones
    activation: str | None
    classes: int
    is_8bit: bool
    scaling: str


class Structure(NamedTuple):
    network: Network
    loss: str
    optimizer: str
    dropout: bool
    input_dropout: bool
    input_noise: bool
    weight_decay: bool
    max_norm: bool

    @classmethod
    def of(cls, config: Config, classes: int, is_8bit: bool) -> "Structure":
        layers = len(config["hidden_sizes"])
        network = Network(layers, config.get("activation"), classes, is_8bit, config["scaling"])
        switches = (bool(config.get(name)) for name in cls._fields[3:])
        return cls(network, config["loss"], config["optimizer"], *switches)


class Feed(NamedTuple):
    """What stays the same for all updates of a leg."""

    x: Tensor
    y: Tensor
    offset: Tensor
    factor: Tensor
    targets: Tensor  # (classes, classes): each class's smoothed one-hot row
    class_weights: Tensor
    input_mask: Tensor
    hidden_mask: Tensor
    noise: Tensor
    batch: Tensor
    momentum: Tensor
    max_norm: Tensor


class Updates(NamedTuple):
    """A run of updates within one epoch."""

    order: Tensor  # the examples, batch after batch
    step_sizes: Tensor
    shrinks: Tensor  # 1 - decay * rate
    windows: Tensor


def share(array: Array) -> Tensor:
    """A tensor on the array's own memory."""
    return tf.experimental.dlpack.from_dlpack(aligned(array).__dlpack__())


class Graphs(threading.local):
    """One thread's variables and traces. Threads of a Dask worker must not share variables."""

    def __init__(self) -> None:
        self.variables: list[tf.Variable] = []
        self.slots: list[tf.Variable] = []
        self.traces: dict[object, Callable[..., Any]] = {}

    def load(self, weights: list[Array], slots: list[Array]) -> None:
        """Kernels and biases alternate in both lists, so each variable keeps its rank."""
        for variables, arrays in ((self.variables, weights), (self.slots, slots)):
            for array in arrays[len(variables) :]:
                variables.append(tf.Variable(array, shape=[None] * array.ndim, trainable=False))
            for variable, array in zip(variables, arrays, strict=False):
                ops.AssignVariableOp(resource=variable.handle, value=tf.constant(array))

    def read_weights(self, count: int) -> list[Array]:
        return [variable.numpy() for variable in self.variables[:count]]

    def read_slots(self, count: int) -> list[Array]:
        return [variable.numpy() for variable in self.slots[:count]]

    def train(self, structure: Structure, feed: Feed, updates: Updates) -> float:
        """Apply the updates; returns the summed loss of their examples."""
        return float(self._call(structure, partial(self._train, structure), feed, updates))

    def outputs(self, network: Network, x: Tensor, offset: Tensor, factor: Tensor) -> Tensor:
        return self._call(network, partial(self._outputs, network), x, offset, factor)

    def _call(self, key: object, body: Callable[..., Any], *args: Any) -> Any:
        flat = tf.nest.flatten(args)
        # The default executor spends longer on scheduling than a small layer does on its sums.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            if key not in self.traces:
                specs = [tf.TensorSpec([None] * len(t.shape), t.dtype) for t in flat]
                layout = tf.nest.map_structure(lambda _: 0, args)
                function = tf.function(
                    lambda *tensors: body(*tf.nest.pack_sequence_as(layout, list(tensors))),
                    autograph=False,
                )
                self.traces[key] = function.get_concrete_function(*specs)
            return self.traces[key](*flat)

    def _weights(self, network: Network) -> list[Tensor]:
        variables = self.variables[: 2 * network.layers + 2]
        return [ops.ReadVariableOp(resource=v.handle, dtype=tf.float32) for v in variables]

    def _outputs(self, network: Network, x: Tensor, offset: Tensor, factor: Tensor) -> Tensor:
        return _forward(network, self._weights(network), _scale(network, x, offset, factor))[0]

    def _train(self, structure: Structure, feed: Feed, updates: Updates) -> Tensor:
        count = tf.size(updates.step_sizes)
        return tf.while_loop(
            lambda i, _: ops.Less(x=i, y=count),
            lambda i, total: (i + 1, total + self._update(structure, feed, updates, i)),
            (0, tf.constant(0, tf.float64)),
            parallel_iterations=1,
        )[1]

    def _update(self, structure: Structure, feed: Feed, updates: Updates, i: Tensor) -> Tensor:
        network = structure.network
        start = ops.Mul(x=i, y=feed.batch)
        size = ops.Minimum(x=feed.batch, y=ops.Sub(x=ops.Size(input=updates.order), y=start))
        rows = ops.Slice(input=updates.order, begin=[start], size=[size])
        starts = _take(updates.windows, i)

        def window(pool: Tensor, index: int, like: Tensor) -> Tensor:
            values = ops.Slice(input=pool, begin=[_take(starts, index)], size=[tf.size(like)])
            return ops.Reshape(tensor=values, shape=ops.Shape(input=like))

        x = _scale(network, _take(feed.x, rows), feed.offset, feed.factor)
        if structure.input_dropout:
            x = ops.Mul(x=x, y=window(feed.input_mask, 0, x))
        if structure.input_noise:
            x = ops.AddV2(x=x, y=window(feed.noise, 1, x))
        weights = self._weights(network)
        mask = partial(window, feed.hidden_mask) if structure.dropout else None
        outputs, passes = _forward(network, weights, x, mask)

        labels = _take(feed.y, rows)
        targets = _take(feed.targets, labels)
        targets.set_shape([None, network.classes])
        losses, gradient = LOSSES[structure.loss](outputs, targets)
        shares = _take(feed.class_weights, labels)
        per_example = ops.RealDiv(x=shares, y=ops.Cast(x=size, DstT=tf.float32))
        gradient = ops.Mul(x=gradient, y=ops.ExpandDims(input=per_example, axis=1))

        rate = _take(updates.step_sizes, i)
        shrink = _take(updates.shrinks, i) if structure.weight_decay else None
        for layer in reversed(range(network.layers + 1)):
            inputs = passes[layer - 1].dropped if layer else x
            gradients = (
                ops.MatMul(a=inputs, b=gradient, transpose_a=True),
                ops.BiasAddGrad(out_backprop=gradient),
            )
            if layer:
                gradient = ops.MatMul(a=gradient, b=weights[2 * layer], transpose_b=True)
                gradient = passes[layer - 1].backward(network, gradient)
            # While a read of the old weights is pending, the update would have to copy them.
            with tf.control_dependencies([gradient]):
                for index, each in enumerate(gradients, 2 * layer):
                    self._apply(structure, feed, index, each, rate, shrink)
        return ops.Cast(x=ops.Sum(input=ops.Mul(x=losses, y=shares), axis=0), DstT=tf.float64)

    def _apply(
        self, structure: Structure, feed: Feed, index: int, g: Tensor, rate: Tensor, shrink: Tensor
    ) -> None:
        variable, optimizer = self.variables[index], OPTIMIZERS[structure.optimizer]
        count = 2 * structure.network.layers + 2
        slots = [self.slots[n * count + index].handle for n in range(len(optimizer.slots))]
        if structure.weight_decay:
            variable.assign(variable * shrink, read_value=False)
        optimizer.update(variable.handle, g, rate, feed.momentum, *slots)
        if structure.max_norm and index % 2 == 0 and index < count - 2:
            kernel = variable.read_value()
            norms = tf.sqrt(tf.reduce_sum(tf.square(kernel), axis=0))
            limits = feed.max_norm / tf.maximum(norms, feed.max_norm)
            variable.assign(kernel * limits, read_value=False)


class _Pass(NamedTuple):
    """One hidden layer's values, kept for the way back."""

    summed: Tensor
    activated: Tensor
    mask: Tensor
    dropped: Tensor

    def backward(self, network: Network, gradient: Tensor) -> Tensor:
        if self.mask is not None:
            gradient = ops.Mul(x=gradient, y=self.mask)
        return ACTIVATIONS[str(network.activation)].backward(gradient, self.summed, self.activated)


def _take(table: Tensor, index: Tensor) -> Tensor:
    return ops.GatherV2(params=table, indices=index, axis=0)


def _scale(network: Network, x: Tensor, offset: Tensor, factor: Tensor) -> Tensor:
    if network.is_8bit:
        x = ops.Cast(x=x, DstT=tf.float32)
    if network.scaling == "root":
        x = ops.Sqrt(x=x)
    if network.scaling in ("standard", "root"):
        x = ops.Sub(x=x, y=offset)
    return ops.Mul(x=x, y=factor)


def _forward(
    network: Network,
    weights: list[Tensor],
    x: Tensor,
    mask: Callable[[int, Tensor], Tensor] | None = None,
) -> tuple[Tensor, list[_Pass]]:
    passes = []
    for layer in range(network.layers + 1):
        summed = ops.BiasAdd(
            value=ops.MatMul(a=x, b=weights[2 * layer]), bias=weights[2 * layer + 1]
        )
        if layer < network.layers:
            x = activated = ACTIVATIONS[str(network.activation)].forward(summed)
            kept = mask(2 + layer, activated) if mask else None
            if kept is not None:
                x = ops.Mul(x=activated, y=kept)
            passes.append(_Pass(summed, activated, kept, x))
    return summed, passes
