"""All that a run of the dense network carries from one leg to the next."""

from dataclasses import dataclass

from mnist_exp.trainers.dense.network import Weights
from mnist_exp.trainers.reports import Point


@dataclass(frozen=True)
class DenseState:
    step: int
    weights: Weights
    slots: Weights  # the optimizer's
    best: Point | None = None
    best_weights: Weights | None = None  # None while they are `weights`
    average: Weights | None = None  # of the epochs so far, under `weight_averaging`
