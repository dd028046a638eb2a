"""Every metric: its name, its direction, its value and its standard error.

Each takes what the exported model gives, probabilities (examples, classes) or quantities
(examples, 1), and the true class indices or quantities.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.spec.sweep import Goal

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Metric:
    stem: str
    goal: Goal
    value: Callable[[Array, Array], float]
    standard_error: Callable[[Array, Array], float]

    @property
    def name(self) -> str:
        return f"val_{self.stem}"

    @property
    def test_name(self) -> str:
        return f"test_{self.stem}"


def _error_of_mean(values: Array) -> float:
    return float(values.std() / math.sqrt(max(1, len(values) - 1)))


def _error_of_share(share: float, size: float) -> float:
    share = (share * size + 1) / (size + 2)  # never 0 or 1, which would claim certainty
    return math.sqrt(share * (1 - share) / size)


def _balanced_size(y: Array) -> float:
    """Where all classes weigh the same, the rare ones set how many examples a score is worth."""
    counts = np.unique(y, return_counts=True)[1]
    return float(len(counts) ** 2 / np.sum(1 / counts))


def _accuracy(p: Array, y: Array) -> float:
    return float(np.mean(p.argmax(1) == y))


def _balanced_accuracy(p: Array, y: Array) -> float:
    counts = np.bincount(y)
    right = np.bincount(y, p.argmax(1) == y)
    return float(np.mean(right[counts > 0] / counts[counts > 0]))


def _roc_auc(p: Array, y: Array) -> float:
    """Each class against the rest, averaged. Ties count half."""
    areas = []
    for label in np.unique(y):
        positives, negatives = p[y == label, label], np.sort(p[y != label, label])
        below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
        areas.append(below / 2 / len(positives) / len(negatives) if len(negatives) else 0.5)
    return float(np.mean(areas))


def _log_losses(p: Array, y: Array) -> Array:
    return -np.log(np.maximum(p[np.arange(len(y)), y], LEAST_PROBABILITY, dtype=np.float64))


def _residuals(predicted: Array, y: Array) -> Array:
    return predicted[:, 0] - y


def _rmse(predicted: Array, y: Array) -> float:
    return math.sqrt(np.mean(np.square(_residuals(predicted, y))))


def _error_of_rmse(predicted: Array, y: Array) -> float:
    """By the delta method."""
    return _error_of_mean(np.square(_residuals(predicted, y))) / (2 * _rmse(predicted, y) or 1)


def _r2(predicted: Array, y: Array) -> float:
    return 1 - _rmse(predicted, y) ** 2 / float(y.var()) if y.var() else 0.0


def _error_of_r2(predicted: Array, y: Array) -> float:
    """By the delta method, for a ratio of two means."""
    unexplained = 1 - _r2(predicted, y)
    shares = np.square(_residuals(predicted, y)) - unexplained * np.square(y - y.mean())
    return _error_of_mean(shares) / (float(y.var()) or 1)


def _error_of_accuracy(p: Array, y: Array) -> float:
    return _error_of_share(_accuracy(p, y), len(y))


def _error_of_balanced_accuracy(p: Array, y: Array) -> float:
    return _error_of_share(_balanced_accuracy(p, y), _balanced_size(y))


def _error_of_roc_auc(p: Array, y: Array) -> float:
    return _error_of_share(_roc_auc(p, y), _balanced_size(y))


def _log_loss(p: Array, y: Array) -> float:
    return float(_log_losses(p, y).mean())


def _error_of_log_loss(p: Array, y: Array) -> float:
    return _error_of_mean(_log_losses(p, y))


def _mae(predicted: Array, y: Array) -> float:
    return float(np.abs(_residuals(predicted, y)).mean())


def _error_of_mae(predicted: Array, y: Array) -> float:
    return _error_of_mean(np.abs(_residuals(predicted, y)))


ACCURACY = Metric("accuracy", "maximize", _accuracy, _error_of_accuracy)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "maximize", _balanced_accuracy, _error_of_balanced_accuracy
)
ROC_AUC = Metric("roc_auc", "maximize", _roc_auc, _error_of_roc_auc)
LOG_LOSS = Metric("log_loss", "minimize", _log_loss, _error_of_log_loss)
RMSE = Metric("rmse", "minimize", _rmse, _error_of_rmse)
MAE = Metric("mae", "minimize", _mae, _error_of_mae)
R2 = Metric("r2", "maximize", _r2, _error_of_r2)
