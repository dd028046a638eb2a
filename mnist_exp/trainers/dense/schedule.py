"""The learning rate of each update."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.spec.params import Config

ADAM_BETAS = 0.9, 0.999


def learning_rates(config: Config, total: int, steps: Array) -> Array:
    """The rate of each update in `steps`, counted from 0."""
    warm = round(config["warmup"] * total)
    rates = np.full(len(steps), float(config["learning_rate"]))
    if config["schedule"] == "cosine":
        rates *= 0.5 * (1 + np.cos(np.pi * np.maximum(steps - warm, 0) / max(total - warm, 1)))
    return rates * np.minimum(steps / warm, 1) if warm else rates


def step_sizes(config: Config, rates: Array, steps: Array) -> Array:
    """The rates as the update kernel takes them: Adam's with its bias correction folded in."""
    if config["optimizer"] != "adam":
        return rates
    first, second = ADAM_BETAS
    return rates * np.sqrt(1 - second ** (steps + 1.0)) / (1 - first ** (steps + 1.0))
