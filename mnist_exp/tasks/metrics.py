"""Every metric: its name, its direction, its value and its standard error.

Each takes what the exported model gives, and the true class indices or quantities.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.spec.sweep import Goal

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Predicted:
    values: Array  # probabilities (examples, classes), or quantities (examples, 1)
    labels: Array  # (examples,) the classes that were decided on, or the quantities again
    positive: int | None = None  # of two classes

    def __getitem__(self, rows: Array | slice) -> "Predicted":
        return Predicted(self.values[rows], self.labels[rows], self.positive)


@dataclass(frozen=True)
class Metric:
    stem: str
    goal: Goal
    value: Callable[[Predicted, Array], float]
    # A share of 0 to 1 has the count of examples that it is worth; any other, its own error.
    count: Callable[[Predicted, Array], float] | None = None
    error: Callable[[Predicted, Array], float] | None = None
    is_own: bool = False  # a user's: its range is unknown, and only a worker can compute it

    @property
    def name(self) -> str:
        return f"val_{self.stem}"

    @property
    def test_name(self) -> str:
        return f"test_{self.stem}"

    def standard_error(self, predicted: Predicted, y: Array) -> float:
        if self.error:
            return self.error(predicted, y)
        assert self.count is not None
        count = self.count(predicted, y)
        share = (self.value(predicted, y) * count + 1) / (count + 2)  # never 0 or 1, as if certain
        return math.sqrt(share * (1 - share) / count)


def _error_of_mean(values: Array) -> float:
    return float(values.std() / math.sqrt(max(1, len(values) - 1)))


def _all_rows(p: Predicted, y: Array) -> float:
    return len(y)


def _balanced_rows(p: Predicted, y: Array) -> float:
    """Where all classes weigh the same, the rare ones set how many examples a score is worth."""
    counts = np.unique(y, return_counts=True)[1]
    return float(len(counts) ** 2 / np.sum(1 / counts))


def _sought_rows(p: Predicted, y: Array) -> float:
    return _balanced_rows(p, y) if p.positive is None else 1.5 * max(1, np.sum(y == p.positive))


def _sought(p: Predicted, y: Array) -> Iterator[int]:
    """The positive class or, of more than two, each that occurs."""
    return iter(np.unique(y).tolist() if p.positive is None else [p.positive])


def _accuracy(p: Predicted, y: Array) -> float:
    return float(np.mean(p.labels == y))


def _balanced_accuracy(p: Predicted, y: Array) -> float:
    counts, right = np.bincount(y), np.bincount(y, p.labels == y)
    return float(np.mean(right[counts > 0] / counts[counts > 0]))


def _f1(p: Predicted, y: Array) -> float:
    classes = p.values.shape[1]
    hits = np.bincount(y, p.labels == y, classes)
    both = np.bincount(y, minlength=classes) + np.bincount(p.labels, minlength=classes)
    return float(np.mean([2 * hits[label] / max(1, both[label]) for label in _sought(p, y)]))


def _roc_auc(p: Predicted, y: Array) -> float:
    """Each class against the rest, averaged. Ties count half."""
    areas = []
    for label in np.unique(y):
        positives, negatives = p.values[y == label, label], np.sort(p.values[y != label, label])
        below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
        areas.append(below / 2 / len(positives) / len(negatives) if len(negatives) else 0.5)
    return float(np.mean(areas))


def precision_recall(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    """Thresholds from the highest down, with the precision and recall of each."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits = np.cumsum(is_positive[order])[ends]
    return scores[order][ends], hits / (ends + 1), hits / max(1, hits[-1])


def _average_precision(p: Predicted, y: Array) -> float:
    curves = (precision_recall(p.values[:, label], y == label) for label in _sought(p, y))
    return float(
        np.mean([np.diff(recall, prepend=0) @ precision for _, precision, recall in curves])
    )


def _log_losses(p: Predicted, y: Array) -> Array:
    return -np.log(np.maximum(p.values[np.arange(len(y)), y], LEAST_PROBABILITY, dtype=np.float64))


def _log_loss(p: Predicted, y: Array) -> float:
    return float(_log_losses(p, y).mean())


def _error_of_log_loss(p: Predicted, y: Array) -> float:
    return _error_of_mean(_log_losses(p, y))


def _rmse(p: Predicted, y: Array) -> float:
    return math.sqrt(np.mean(np.square(p.labels - y)))


def _error_of_rmse(p: Predicted, y: Array) -> float:
    """By the delta method."""
    return _error_of_mean(np.square(p.labels - y)) / (2 * _rmse(p, y) or 1)


def _mae(p: Predicted, y: Array) -> float:
    return float(np.abs(p.labels - y).mean())


def _error_of_mae(p: Predicted, y: Array) -> float:
    return _error_of_mean(np.abs(p.labels - y))


def _r2(p: Predicted, y: Array) -> float:
    return 1 - _rmse(p, y) ** 2 / float(y.var()) if y.var() else 0.0


def _error_of_r2(p: Predicted, y: Array) -> float:
    """By the delta method, for a ratio of two means."""
    shares = np.square(p.labels - y) - (1 - _r2(p, y)) * np.square(y - y.mean())
    return _error_of_mean(shares) / (float(y.var()) or 1)


ACCURACY = Metric("accuracy", "maximize", _accuracy, count=_all_rows)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "maximize", _balanced_accuracy, count=_balanced_rows
)
ROC_AUC = Metric("roc_auc", "maximize", _roc_auc, count=_balanced_rows)
F1 = Metric("f1", "maximize", _f1, count=_sought_rows)
AVERAGE_PRECISION = Metric("average_precision", "maximize", _average_precision, count=_sought_rows)
LOG_LOSS = Metric("log_loss", "minimize", _log_loss, error=_error_of_log_loss)
RMSE = Metric("rmse", "minimize", _rmse, error=_error_of_rmse)
MAE = Metric("mae", "minimize", _mae, error=_error_of_mae)
R2 = Metric("r2", "maximize", _r2, error=_error_of_r2)
