"""A learning curve for any config, from a Gaussian process that is fitted to the recorded ones."""

import math
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from benchmarks.replay.problems import Recording
from benchmarks.replay.recording import uniform
from mnist_exp.arrays import Array
from mnist_exp.spec.params import Config, as_config
from mnist_exp.spec.ranges import Choices
from mnist_exp.spec.space import Space, parse_space
from mnist_exp.spec.sweep import DENSE
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.trainers.catalogue import PARAMS
from mnist_exp.trainers.dense.sizing import Shape

CANDIDATES = 5000  # among which the best that the space holds is looked for


@dataclass(frozen=True)
class Replayed:
    scores: Array  # at each of the recording's shares
    smooth: Array
    final: float


class Surrogate:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.metric = METRICS[recording.metric]
        self.sign = 1 if self.metric.goal == "minimize" else -1
        space = parse_space(recording.params, PARAMS[DENSE])
        self.space: Space = space.for_task(recording.task, recording.defaults)
        self.shape = Shape(
            examples=recording.examples,
            validation=recording.validation,
            inputs=recording.inputs,
            outputs=recording.outputs,
            is_image=recording.is_image,
            folds=recording.folds,
        )
        sound = [curve for curve in recording.curves if curve.final is not None]
        configs = [as_config(curve.config) for curve in sound]
        values = np.array([[*curve.scores, *curve.smooth, curve.final] for curve in sound])
        # By rank, or the few configs that fail badly would drown the differences among the good.
        self._sorted = np.sort(values, axis=0)
        self._quantiles = stats.norm.ppf((np.arange(len(values)) + 0.5) / len(values))
        targets = stats.norm.ppf((stats.rankdata(values, axis=0) - 0.5) / len(values))
        self._x = np.array([self._features(config) for config in configs])
        self._lengths, self._alpha = _fit(self._x, targets)
        repeats = np.array([[*c.scores, *c.smooth, c.final] for c in recording.repeats if c.scores])
        self._noise = (repeats - repeats.mean(0)) / math.sqrt(len(repeats) - 1)

        rng = np.random.default_rng(0)
        configs += [self.space.draw(lambda axis: uniform(axis, rng)) for _ in range(CANDIDATES)]
        self.best = min(self.sign * self._mean(config)[-1] for config in configs)

    def replay(self, config: Config, seed: int) -> Replayed:
        """With noise that has the size and the shape of the recorded repeats'."""
        mixture = np.random.default_rng(seed).standard_normal(len(self._noise))
        values = self._mean(config) + mixture @ self._noise
        count = len(self.recording.shares)
        return Replayed(values[:count], values[count:-1], float(values[-1]))

    def regret(self, config: Config) -> float:
        """In the metric's units, and free of the luck of a seed."""
        return max(0.0, float(self.sign * self._mean(config)[-1] - self.best))

    def _mean(self, config: Config) -> Array:
        distances = math.sqrt(5) * np.linalg.norm(
            (self._x - self._features(config)) / self._lengths, axis=1
        )
        ranks = (
            (1 + distances + distances**2 / 3) * np.exp(-distances)
        ) @ self._alpha  # Matérn 5/2
        pairs = zip(ranks, self._sorted.T, strict=True)
        return np.array([np.interp(rank, self._quantiles, column) for rank, column in pairs])

    def _features(self, config: Config) -> list[float]:
        sizes = config["hidden_sizes"]
        features = [len(sizes) / 2, math.log(sizes[0]) / 3, math.log(min(sizes)) / 3]
        for axis, value in (self.space.locate(config) or {}).items():
            if isinstance(axis.leaf, Choices):
                features += [float(value == choice) for choice in axis.leaf.choices]
            elif axis.part is None:
                features.append(axis.leaf.share_of(value))
        return features


def _fit(x: Array, targets: Array) -> tuple[Array, Array]:
    """One kernel for all points of a curve, fitted on a few of them."""
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(x.shape[1]), (0.1, 30), nu=2.5)
    process = GaussianProcessRegressor(kernel + kernels.WhiteKernel(0.05))
    with warnings.catch_warnings(action="ignore"):  # a param without effect ends at its bound
        fitted = process.fit(x, targets[:, [2, 4, -1]]).kernel_
    alpha = np.linalg.solve(fitted(x), targets) * fitted.k1.k1.constant_value
    return fitted.k1.k2.length_scale, alpha


@cache
def surrogate(name: str) -> Surrogate:
    return Surrogate(Recording.load(name))
