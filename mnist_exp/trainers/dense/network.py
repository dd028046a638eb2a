"""The dense network: named weights, their first values, the forward pass, and its Keras twin.

It knows nothing of training. A new layer is written here alone, since gradients come from a tape.
Several networks of one shape can be stacked: every array then has one more axis, in front.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from mnist_exp import seeds
from mnist_exp.arrays import Array, Tensor, Weights
from mnist_exp.spec.params import Config
from mnist_exp.trainers.dense.embeddings import InputKinds, Lookup, Periodic

SCALE = "input/scale"  # (inputs, 1)
SCALE_SPEED = 6.0  # its weights are kept at this fraction, so that they learn so much faster
TRUNCATED_DEVIATION = 0.87962566103423978  # of a unit normal cut at two deviations
EPSILON = 1e-3  # added to a variance, as in Keras's `BatchNormalization`


class Dense(NamedTuple):
    name: str

    @property
    def kernel(self) -> str:
        """(fan in, fan out)"""
        return f"{self.name}/kernel"

    @property
    def bias(self) -> str:
        """(fan out,)"""
        return f"{self.name}/bias"

    @property
    def mean(self) -> str:
        """(fan out,): of the product, over recent batches. Only under normalization."""
        return f"{self.name}/mean"

    @property
    def variance(self) -> str:
        """As `mean`."""
        return f"{self.name}/variance"

    def product(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        from tensorflow import raw_ops as ops

        kernel = weights[self.kernel]
        return ops.MatMul(a=x, b=kernel) if len(x.shape) == 2 else ops.BatchMatMul(x=x, y=kernel)

    def add_bias(self, weights: Mapping[str, Tensor], z: Tensor) -> Tensor:
        from tensorflow import raw_ops as ops

        bias = weights[self.bias]
        if len(z.shape) == 2:
            return ops.BiasAdd(value=z, bias=bias)
        return ops.AddV2(x=z, y=ops.ExpandDims(input=bias, axis=1))

    def folded(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The kernel and bias that normalize by themselves, with the recent batches' statistics."""
        factor = (weights[self.variance] + EPSILON) ** -0.5
        return {
            self.kernel: weights[self.kernel] * factor[..., None, :],
            self.bias: weights[self.bias] - weights[self.mean] * factor,
        }

    def to_keras(self, weights: Weights, x: Tensor, activation: str | None = None) -> Tensor:
        from keras import layers

        width = len(weights[self.bias])
        layer = layers.Dense(width, activation, kernel_initializer="zeros")
        x = layer(x)
        layer.set_weights([weights[self.kernel], weights[self.bias]])
        return x


class Batch(Protocol):
    """What an update does to a hidden layer and a prediction does not."""

    def normalized(self, layer: Dense, z: Tensor) -> Tensor: ...

    def with_noise(self, index: int, z: Tensor) -> Tensor: ...

    def with_dropout(self, index: int, x: Tensor) -> Tensor: ...


class Network(NamedTuple):
    """Widths are left to the weights, so that one traced graph serves networks of any width."""

    depth: int  # hidden layers
    activation: str | None
    members: int = 1  # how many are stacked
    embedding: Periodic | None = None
    has_scale: bool = False
    lookup: Lookup | None = None
    is_normalized: bool = False

    @classmethod
    def of(cls, config: Config, members: int = 1, kinds: InputKinds | None = None) -> "Network":
        numbers, categories = kinds or InputKinds()
        embedding = Periodic(numbers) if numbers and config.get("numeric_embedding") else None
        lookup = Lookup(categories) if categories and config.get("category_embedding") else None
        depth, has_scale = len(config["hidden_sizes"]), config.get("input_scale", False)
        activation, is_normalized = config.get("activation"), config.get("batch_norm", False)
        return cls(depth, activation, members, embedding, has_scale, lookup, is_normalized)

    @property
    def hidden(self) -> list[Dense]:
        return [Dense(f"hidden_{number}") for number in range(1, self.depth + 1)]

    @property
    def output(self) -> Dense:
        return Dense("output")

    @property
    def layers(self) -> list[Dense]:
        return [*self.hidden, self.output]

    @property
    def normalized(self) -> list[Dense]:
        return self.hidden if self.is_normalized else []

    @property
    def statistics(self) -> list[str]:
        """The parts that are measured, where all others are learned."""
        return [name for layer in self.normalized for name in (layer.mean, layer.variance)]

    @property
    def parts(self) -> list[str]:
        embedding = [self.embedding.waves, self.embedding.mix] if self.embedding else []
        dense = [name for layer in self.layers for name in (layer.kernel, layer.bias)]
        tables = self.lookup.tables if self.lookup else []
        return [*embedding, *tables, *([SCALE] if self.has_scale else []), *self.statistics, *dense]

    def init(self, config: Config, inputs: int, outputs: int, seed: int) -> Weights:
        rngs = (seeds.generator(seed, seeds.WEIGHTS, member) for member in range(self.members))
        each = [self._init_one(config, inputs, outputs, rng) for rng in rngs]
        return (
            each[0] if len(each) == 1 else {p: np.stack([w[p] for w in each]) for p in self.parts}
        )

    def unstacked(self, weights: Weights) -> list[Weights]:
        if self.members == 1:
            return [weights]
        return [{part: weights[part][n] for part in self.parts} for n in range(self.members)]

    def _init_one(
        self, config: Config, inputs: int, outputs: int, rng: np.random.Generator
    ) -> Weights:
        is_truncated = config.get("init") == "truncated_normal"
        weights = {}
        if self.embedding:
            weights = self.embedding.init(config, rng)
            inputs += len(self.embedding.numbers) * config["numeric_embedding"]
        if self.lookup:
            weights |= self.lookup.init(config, rng)
            inputs += len(self.lookup.spans) * config["category_embedding"] - self.lookup.values
        if self.has_scale:
            weights[SCALE] = np.full((inputs, 1), 1 / SCALE_SPEED, np.float32)
        for layer, width in zip(self.normalized, config["hidden_sizes"], strict=False):
            weights[layer.mean] = np.zeros(width, np.float32)
            weights[layer.variance] = np.ones(width, np.float32)
        shapes = pairwise((inputs, *config["hidden_sizes"], outputs))
        for layer, (fan_in, fan_out) in zip(self.layers, shapes, strict=True):
            stddev = config.get("init_stddev", 0.0)
            if layer == self.output and config["output_init"] == "zeros":
                stddev = 0.0
            elif stddev == "auto":
                stddev = math.sqrt(2 / (fan_in + fan_out))
                stddev /= TRUNCATED_DEVIATION if is_truncated else 1
            weights[layer.kernel] = _normal(rng, (fan_in, fan_out), stddev, is_truncated)
            if config["bias_init"] == "like_weights":
                weights[layer.bias] = _normal(rng, (fan_out,), stddev, is_truncated)
            elif config["bias_init"] == "small_uniform":
                weights[layer.bias] = rng.uniform(0, 0.01, fan_out).astype(np.float32)
            else:
                weights[layer.bias] = np.zeros(fan_out, np.float32)
        return weights

    def apply(self, weights: Mapping[str, Tensor], x: Tensor, batch: Batch | None = None) -> Tensor:
        """From scaled inputs (batch, inputs) to raw outputs (batch, outputs)."""
        from mnist_exp.trainers.dense.kernels import ACTIVATIONS

        weights = self._with_scale_applied(weights) if batch else self._for_predicting(weights)
        if self.embedding:
            x = self.embedding.apply(weights, x)
        if self.lookup:
            x = self.lookup.apply(weights, x)
        for index, layer in enumerate(self.hidden):
            z = layer.product(weights, x)
            if batch:
                z = batch.with_noise(index, batch.normalized(layer, z))
            x = ACTIVATIONS[str(self.activation)](layer.add_bias(weights, z))
            if batch:
                x = batch.with_dropout(index, x)
        return self.output.add_bias(weights, self.output.product(weights, x))

    def _for_predicting(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        weights = self._with_scale_applied(weights)
        for layer in self.normalized:
            weights |= layer.folded(weights)
        return weights

    def _with_scale_applied(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Scaling the first kernel's rows is the same as scaling the inputs, and cheaper."""
        first = self.layers[0].kernel
        scaled = {first: weights[first] * (weights[SCALE] * SCALE_SPEED)} if self.has_scale else {}
        return {**weights, **scaled}

    def for_all_inputs(self, weights: Weights, varying: Array) -> Weights:
        """One member's, with zeros in the first kernel for the inputs that training left out."""
        weights, first = self._for_predicting(weights), self.layers[0].kernel
        if self.lookup:
            weights[first] = self.lookup.unfolded(weights, weights[first])
        is_used = np.append(varying, np.ones(len(weights[first]) - varying.sum(), bool))
        kernel = np.zeros((len(is_used), weights[first].shape[1]), np.float32)
        kernel[is_used] = weights[first]
        return weights | {first: kernel}

    def to_keras(self, weights: Weights, x: Tensor, varying: Array) -> Tensor:
        """Of one member's weights. `x` has all inputs, and `varying` marks those that it takes."""
        weights = self.for_all_inputs(weights, varying)
        if self.embedding:
            places = np.flatnonzero(varying)[list(self.embedding.numbers)]
            x = self.embedding.to_keras(weights, x, places.tolist())
        for layer in self.hidden:
            x = layer.to_keras(weights, x, self.activation)
        return self.output.to_keras(weights, x)


def count_weights(inputs: int, hidden_sizes: tuple[int, ...], outputs: int) -> int:
    return sum((a + 1) * b for a, b in pairwise((inputs, *hidden_sizes, outputs)))


def _normal(
    rng: np.random.Generator, shape: tuple[int, ...], stddev: float, is_truncated: bool
) -> Array:
    values = rng.standard_normal(math.prod(shape), np.float32)
    outside = np.flatnonzero(np.abs(values) > 2) if is_truncated else np.empty(0, int)
    while len(outside):
        values[outside] = rng.standard_normal(len(outside), np.float32)
        outside = outside[np.abs(values[outside]) > 2]
    values *= stddev
    return values.reshape(shape)
