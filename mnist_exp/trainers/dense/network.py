"""The dense network: named weights, their first values, the forward pass, and its Keras twin.

It knows nothing of training. A new layer is written here alone, since gradients come from a tape.
Several networks of one shape can be stacked: every array then has one more axis, in front.
"""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mnist_exp import seeds
from mnist_exp.arrays import Array
from mnist_exp.spec.params import Config

Tensor = Any
Weights = dict[str, Array]  # in the order of `Network.parts`
Dropout = Callable[[int, Tensor], Tensor]  # (a hidden layer's index, its activations)

TRUNCATED_DEVIATION = 0.87962566103423978  # of a unit normal cut at two deviations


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

    def apply(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        from tensorflow import raw_ops as ops

        kernel, bias = weights[self.kernel], weights[self.bias]
        if len(kernel.shape) == 2:
            return ops.BiasAdd(value=ops.MatMul(a=x, b=kernel), bias=bias)
        return ops.AddV2(x=ops.BatchMatMul(x=x, y=kernel), y=ops.ExpandDims(input=bias, axis=1))

    def to_keras(self, weights: Weights, x: Tensor, activation: str | None = None) -> Tensor:
        from keras import layers

        width = len(weights[self.bias])
        layer = layers.Dense(width, activation, kernel_initializer="zeros")
        x = layer(x)
        layer.set_weights([weights[self.kernel], weights[self.bias]])
        return x


class Network(NamedTuple):
    """Widths are left to the weights, so that one traced graph serves networks of any width."""

    depth: int  # hidden layers
    activation: str | None
    members: int = 1  # how many are stacked

    @classmethod
    def of(cls, config: Config, members: int = 1) -> "Network":
        return cls(len(config["hidden_sizes"]), config.get("activation"), members)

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
    def parts(self) -> list[str]:
        return [name for layer in self.layers for name in (layer.kernel, layer.bias)]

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
        shapes = pairwise((inputs, *config["hidden_sizes"], outputs))
        weights = {}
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

    def apply(
        self, weights: Mapping[str, Tensor], x: Tensor, dropout: Dropout | None = None
    ) -> Tensor:
        """From scaled inputs (batch, inputs) to raw outputs (batch, outputs)."""
        from mnist_exp.trainers.dense.kernels import ACTIVATIONS

        for index, layer in enumerate(self.hidden):
            x = ACTIVATIONS[str(self.activation)](layer.apply(weights, x))
            if dropout:
                x = dropout(index, x)
        return self.output.apply(weights, x)

    def to_keras(self, weights: Weights, x: Tensor) -> Tensor:
        """Of one member's weights."""
        for layer in self.hidden:
            x = layer.to_keras(weights, x, self.activation)
        return self.output.to_keras(weights, x)


def count_weights(inputs: int, hidden_sizes: tuple[int, ...], outputs: int) -> int:
    return sum((a + 1) * b for a, b in pairwise((inputs, *hidden_sizes, outputs)))


def _normal(
    rng: np.random.Generator, shape: tuple[int, ...], stddev: float, is_truncated: bool
) -> Array:
    values = rng.standard_normal(math.prod(shape), np.float32)
    outside = np.flatnonzero(np.abs(values) > (2 if is_truncated else np.inf))
    while len(outside):
        values[outside] = rng.standard_normal(len(outside), np.float32)
        outside = outside[np.abs(values[outside]) > 2]
    values *= stddev
    return values.reshape(shape)
