"""Where the positive one of two classes begins, fitted on validation predictions."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.spec.sweep import Threshold
from mnist_exp.tasks.metrics import precision_recall


def for_f1(scores: Array, is_positive: Array) -> float:
    steps, precision, recall = precision_recall(scores, is_positive)
    return _below(steps, int(np.argmax(precision * recall / np.maximum(precision + recall, 1e-12))))


def as_asked(asked: Threshold, scores: Array, is_positive: Array) -> tuple[float, str]:
    """And a warning, if no threshold gives what was asked."""
    if asked.kind == "probability":
        return asked.value, ""
    steps, precision, recall = precision_recall(scores, is_positive)
    if asked.kind == "recall":
        return _below(steps, int(np.argmax(recall >= asked.value))), ""
    if (precision >= asked.value).any():
        return _below(steps, int(np.flatnonzero(precision >= asked.value)[-1])), ""
    return _below(steps, int(precision.argmax())), (
        f"No threshold gives a precision of {asked.value:g} on validation. "
        f"The one that is used gives {precision.max():.2f}."
    )


def _below(steps: Array, index: int) -> float:
    """Halfway to the next score, so that rounding moves no example across."""
    return float((steps[index] + (steps[index + 1] if index + 1 < len(steps) else 0)) / 2)
