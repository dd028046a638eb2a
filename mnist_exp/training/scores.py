"""Metrics and calibration, from a network's raw outputs (examples, classes)."""

import math

import numpy as np

from mnist_exp.data.dataset import Array


def accuracy(outputs: Array, y: Array) -> float:
    return float(np.mean(outputs.argmax(1) == y))


def balanced_accuracy(outputs: Array, y: Array) -> float:
    counts = np.bincount(y)
    right = np.bincount(y, outputs.argmax(1) == y)
    return float(np.mean(right[counts > 0] / counts[counts > 0]))


def roc_auc(outputs: Array, y: Array) -> float:
    """Each class against the rest, averaged. Ties count half."""
    centred = outputs.astype(np.float64)
    areas = []
    for label in np.unique(y):
        # The log-odds rank as the probability does, but never round to a tie at 0 or 1.
        others = np.logaddexp.reduce(np.delete(centred, label, axis=1), axis=1)
        odds = centred[:, label] - others
        positives, negatives = odds[y == label], np.sort(odds[y != label])
        below = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
        areas.append(below / 2 / len(positives) / len(negatives) if len(negatives) else 0.5)
    return float(np.mean(areas))


METRICS = {
    "val_accuracy": accuracy,
    "val_balanced_accuracy": balanced_accuracy,
    "val_roc_auc": roc_auc,
}


def probabilities(outputs: Array, temperature: float) -> Array:
    exponentials = np.exp((outputs - outputs.max(1, keepdims=True)) / temperature)
    return exponentials / exponentials.sum(1, keepdims=True)


def calibrate(outputs: Array, y: Array) -> tuple[float, float]:
    """The softmax temperature with the least log loss, and that loss.

    Labels are softened by one example in all, as in Platt scaling. Without that, a validation set
    with no mistakes would drive the temperature to 0.
    """
    shifted = (outputs.astype(np.float64) - outputs.max(1, keepdims=True)).T.copy()
    doubt = 1 / (len(y) + 2)
    target = np.mean((1 - doubt) * shifted[y, np.arange(len(y))] + doubt * shifted.mean(0))
    scale = float(-shifted.mean()) or 1.0
    # The loss is convex in 1 / temperature, so bisect on the sign of its slope.
    low, high = math.log(1e-3 / scale), math.log(1e4 / scale)
    for _ in range(16):
        middle = (low + high) / 2
        exponentials = np.exp(shifted * math.exp(middle))
        totals = exponentials.sum(0)
        expected = np.mean(np.einsum("ij,ij->j", exponentials, shifted) / totals)
        low, high = (low, middle) if expected > target else (middle, high)
    return math.exp(-middle), float(np.mean(np.log(totals)) - target * math.exp(middle))
