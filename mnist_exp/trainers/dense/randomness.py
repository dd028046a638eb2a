"""Dropout and noise, from a run's seed and step alone."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.seeds import RESERVES, WINDOWS, generator
from mnist_exp.spec.params import Config

RESERVE_SLACK = 2**19
WINDOW_STRIDE = 16  # floats: a slice that starts on a 64-byte boundary is not copied
INPUT_MASK, INPUT_NOISE, FIRST_HIDDEN = range(3)  # an update's windows


def reserves(config: Config, batch: int, inputs: int, seed: int) -> list[Array]:
    """Dropout masks for inputs and for hidden units, then noise for both: one long run of each.

    Each update reads a window at a random place. Drawing fresh numbers instead would take as long
    as a small network's matrix products.
    """
    rng = generator(seed, RESERVES)

    def mask(share: float, width: int) -> Array:
        draws = rng.random(batch * width + RESERVE_SLACK if share else 0, np.float32)
        return (draws >= share) * np.float32(1 / (1 - share))

    def noise(deviation: float, width: int) -> Array:
        count = batch * width + RESERVE_SLACK if deviation else 0
        return rng.standard_normal(count, np.float32) * deviation

    widest = max(config["hidden_sizes"], default=0)
    return [
        mask(config["input_dropout"], inputs),
        mask(config.get("dropout", 0), widest),
        noise(config["input_noise"], inputs),
        noise(config.get("hidden_noise", 0), widest),
    ]


def windows(layers: int, steps_per_epoch: int, seed: int, epoch: int) -> Array:
    """(updates, 2 + hidden layers): where each window of the epoch starts."""
    rng = generator(seed, WINDOWS, epoch)
    shape = steps_per_epoch, FIRST_HIDDEN + layers
    return rng.integers(RESERVE_SLACK // WINDOW_STRIDE, size=shape, dtype=np.int32) * WINDOW_STRIDE
