"""Every random stream follows from a seed, a purpose and an index, whoever draws it and when."""

import numpy as np

WEIGHTS, ORDER, WINDOWS, RESERVES, TRIAL, CONFIRM, SAMPLER = range(7)


def generator(seed: int, purpose: int, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, index])


def derive(seed: int, purpose: int, index: int) -> int:
    return int(generator(seed, purpose, index).integers(2**31))
