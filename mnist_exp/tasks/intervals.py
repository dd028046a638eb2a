"""A 95% interval for a test score, which allows for rows that come in groups."""

import math

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.tasks.metrics import Metric, Predicted

MOST_RESAMPLES, FEWEST_RESAMPLES, MOST_VALUES = 300, 40, 1e7
# Student's t at 97.5%, for 1 to 4 degrees of freedom. From there on, a series is close enough.
NORMAL = 1.96
STUDENT = (12.706, 4.303, 3.182, 2.776)


def interval(metric: Metric, predicted: Predicted, y: Array, units: Array) -> tuple[float, float]:
    """The spread comes from resampling whole units. Its shape suits the metric's range."""
    score = metric.value(predicted, y)
    groups = np.unique(units, return_inverse=True)[1]
    count = int(groups.max()) + 1
    error, t = _resampled_error(metric, predicted, y, groups), _student(count - 1)
    if metric.is_own:
        return score - t * error, score + t * error
    if metric.count:
        rows = metric.count(predicted, y)
        # With no spread to see, as where all are right, only the units count as examples.
        worth = score * (1 - score) / error**2 if error and 0 < score < 1 else count
        return _wilson(score, max(1, min(rows, worth)), t if error else NORMAL)
    # A loss is skewed upwards, so its interval is even on a log scale. R² is 1 minus such a loss.
    loss = score if metric.goal == "minimize" else 1 - score
    relative = max(error / loss if loss else 0, 0.5 / math.sqrt(len(y)))
    factor = math.exp(min(t * relative, 5))
    if metric.goal == "minimize":
        return loss / factor, loss * factor
    return 1 - loss * factor, 1 - loss / factor


def standard_error(metric: Metric, predicted: Predicted, y: Array, units: Array) -> float:
    """The metric's own, or more where rows come in groups."""
    groups = np.unique(units, return_inverse=True)[1]
    if metric.is_own:
        return _resampled_error(metric, predicted, y, groups, FEWEST_RESAMPLES)
    error = metric.standard_error(predicted, y)
    if groups.max() + 1 == len(y):
        return error
    return max(error, _resampled_error(metric, predicted, y, groups))


def _resampled_error(
    metric: Metric, predicted: Predicted, y: Array, groups: Array, most: int = MOST_RESAMPLES
) -> float:
    rng, rows, count = np.random.default_rng(0), np.arange(len(y)), int(groups.max()) + 1
    resamples = int(np.clip(MOST_VALUES / predicted.values.size, FEWEST_RESAMPLES, most))
    scores = []
    for _ in range(resamples):
        times_drawn = np.bincount(rng.integers(count, size=count), minlength=count)
        drawn = np.repeat(rows, times_drawn[groups])
        scores.append(metric.value(predicted[drawn], y[drawn]))
    return float(np.std(scores) * math.sqrt(count / max(1, count - 1)))


def _student(degrees: int) -> float:
    if degrees <= len(STUDENT):
        return STUDENT[max(degrees, 1) - 1]
    return NORMAL + 2.372 / degrees + 3.2 / degrees**2


def _wilson(share: float, count: float, t: float) -> tuple[float, float]:
    centre = (share + t**2 / (2 * count)) / (1 + t**2 / count)
    reach = t * math.sqrt(share * (1 - share) / count + (t / (2 * count)) ** 2) / (1 + t**2 / count)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))
