"""All of a trial's chance, from its seed and step alone, whoever runs it and in whatever legs."""

import math
from itertools import pairwise

import numpy as np

from mnist_exp.data.dataset import Array
from mnist_exp.spec.params import Config

WEIGHTS, ORDER, WINDOWS, POOLS, TRIAL, CONFIRM, SAMPLER = range(7)
TRUNCATED_DEVIATION = 0.87962566103423978  # of a unit normal cut at two deviations
POOL_SLACK = 2**19
WINDOW_STRIDE = 16  # floats: a slice that starts on a 64-byte boundary is not copied


def generator(seed: int, purpose: int, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, index])


def derive_seed(seed: int, purpose: int, index: int) -> int:
    return int(generator(seed, purpose, index).integers(2**31))


def layer_shapes(config: Config, inputs: int, classes: int) -> list[tuple[int, int]]:
    return list(pairwise((inputs, *config["hidden_sizes"], classes)))


def first_weights(config: Config, inputs: int, classes: int, seed: int) -> list[Array]:
    """Kernel (fan in, fan out) and bias (fan out,) of each layer in turn."""
    rng = generator(seed, WEIGHTS)
    truncated = config.get("init") == "truncated_normal"

    def normal(shape: tuple[int, ...], stddev: float) -> Array:
        values = rng.standard_normal(math.prod(shape), np.float32)
        outside = np.flatnonzero(np.abs(values) > (2 if truncated else np.inf))
        while len(outside):
            values[outside] = rng.standard_normal(len(outside), np.float32)
            outside = outside[np.abs(values[outside]) > 2]
        values *= stddev
        return values.reshape(shape)

    weights = []
    shapes = layer_shapes(config, inputs, classes)
    for index, (fan_in, fan_out) in enumerate(shapes, 1):
        stddev = config.get("init_stddev")
        if index == len(shapes) and config["output_init"] == "zeros":
            stddev = 0.0
        elif stddev == "auto":
            stddev = math.sqrt(2 / (fan_in + fan_out)) / (TRUNCATED_DEVIATION if truncated else 1)
        assert stddev is not None
        weights.append(normal((fan_in, fan_out), stddev))
        if config["bias_init"] == "like_weights":
            weights.append(normal((fan_out,), stddev))
        elif config["bias_init"] == "small_uniform":
            weights.append(rng.uniform(0, 0.01, fan_out).astype(np.float32))
        else:
            weights.append(np.zeros(fan_out, np.float32))
    return weights


def epoch_order(config: Config, examples: int, seed: int, epoch: int) -> Array:
    order = np.arange(examples, dtype=np.int32)
    if config["shuffle"]:
        generator(seed, ORDER, epoch).shuffle(order)
    return order


def pools(config: Config, batch: int, inputs: int, seed: int) -> list[Array]:
    """Dropout masks for inputs and hidden units, and input noise: one long run of each.

    Each update reads a window at a random place. Drawing fresh numbers instead would take as long
    as a small network's matrix products.
    """
    rng = generator(seed, POOLS)

    def mask(share: float, width: int) -> Array:
        draws = rng.random(batch * width + POOL_SLACK if share else 0, np.float32)
        return (draws >= share) * np.float32(1 / (1 - share))

    noise = config["input_noise"]
    return [
        mask(config["input_dropout"], inputs),
        mask(config.get("dropout", 0), max(config["hidden_sizes"], default=0)),
        rng.standard_normal(batch * inputs + POOL_SLACK if noise else 0, np.float32) * noise,
    ]


def windows(layers: int, steps_per_epoch: int, seed: int, epoch: int) -> Array:
    """(updates, 2 + hidden layers): where each window of the epoch starts."""
    rng = generator(seed, WINDOWS, epoch)
    shape = steps_per_epoch, 2 + layers
    return rng.integers(POOL_SLACK // WINDOW_STRIDE, size=shape, dtype=np.int32) * WINDOW_STRIDE
