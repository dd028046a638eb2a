"""The examples and the learning rate of each update."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.seeds import ORDER, generator
from mnist_exp.spec.params import Config

ADAM_BETAS = 0.9, 0.999


def epoch_order(config: Config, rows: list[Array], seed: int, epoch: int) -> Array:
    """Of each member's rows. A member with fewer than the others begins its own again."""
    rng, longest = generator(seed, ORDER, epoch), max(map(len, rows))
    orders = [np.resize(rng.permutation(r) if config["shuffle"] else r, longest) for r in rows]
    return np.stack(orders) if len(orders) > 1 else orders[0]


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
