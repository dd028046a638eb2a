"""Dropout and noise, from a run's seed and step alone."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.seeds import RESERVES, WINDOWS, generator
from mnist_exp.spec.params import Config

RESERVE_SLACK = 2**19
WINDOW_STRIDE = 16  # floats: a slice that starts on a 64-byte boundary is not copied
INPUT_MASK, INPUT_NOISE, FIRST_HIDDEN_MASK = range(3)  # an update's windows


def reserves(config: Config, batch: int, inputs: int, seed: int) -> list[Array]:
    """Dropout masks for inputs and hidden units, and input noise: one long run of each.

    Each update reads a window at a random place. Drawing fresh numbers instead would take as long
    as a small network's matrix products.
    """
    rng = generator(seed, RESERVES)

    def mask(share: float, width: int) -> Array:
        draws = rng.random(batch * width + RESERVE_SLACK if share else 0, np.float32)
        return (draws >= share) * np.float32(1 / (1 - share))

    noise = config["input_noise"]
    return [
        mask(config["input_dropout"], inputs),
        mask(config.get("dropout", 0), max(config["hidden_sizes"], default=0)),
        rng.standard_normal(batch * inputs + RESERVE_SLACK if noise else 0, np.float32) * noise,
    ]


def windows(layers: int, steps_per_epoch: int, seed: int, epoch: int) -> Array:
    """(updates, 2 + hidden layers): where each window of the epoch starts."""
    rng = generator(seed, WINDOWS, epoch)
    shape = steps_per_epoch, FIRST_HIDDEN_MASK + layers
    return rng.integers(RESERVE_SLACK // WINDOW_STRIDE, size=shape, dtype=np.int32) * WINDOW_STRIDE
