"""An Optuna sampler that takes a small step from a good trial."""

import math
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

STEP = 0.12  # the deviation of a step, as a share of the range
JUMP = 0.35  # the chance that a choice is drawn anew
FEW = 4  # a range of so few values is treated as a choice


class NearbySampler(optuna.samplers.BaseSampler):
    def __init__(self, centre: dict[str, Any], rng: np.random.Generator) -> None:
        """`centre` has a value by the name of each axis that the good trial is on."""
        self._centre = centre
        self._rng = rng
        self._anywhere = optuna.samplers.RandomSampler(int(rng.integers(2**31)))

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, Any]:
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, name: str, axis: BaseDistribution
    ) -> Any:
        value = self._centre.get(name)
        is_choice = isinstance(axis, CategoricalDistribution) or _count(axis) <= FEW
        if value is None or (is_choice and self._rng.random() < JUMP):
            return self._anywhere.sample_independent(study, trial, name, axis)
        if is_choice:
            return value
        assert isinstance(axis, FloatDistribution | IntDistribution)
        low, here, high = map(math.log if axis.log else float, (axis.low, value, axis.high))
        moved = here + self._rng.normal(0, STEP * (high - low))
        moved = min(max(math.exp(moved) if axis.log else moved, axis.low), axis.high)
        return axis.low + round((moved - axis.low) / axis.step) * axis.step if axis.step else moved


def _count(axis: Any) -> float:
    return (axis.high - axis.low) / axis.step + 1 if axis.step else math.inf
