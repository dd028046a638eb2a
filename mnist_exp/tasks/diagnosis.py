"""Where a classifier goes wrong on the test set."""

import numpy as np

from mnist_exp.arrays import Array, thinned
from mnist_exp.tasks.errors import Confusion, Curve, Mistake
from mnist_exp.tasks.metrics import Predicted, precision_recall

MISTAKES_SHOWN = 16
CURVE_POINTS = 200
MOST_BINS, ROWS_PER_BIN = 10, 20


def confusion(predicted: Predicted, y: Array, pictures: Array | None) -> Confusion:
    guesses, classes = predicted.labels, predicted.values.shape[1]
    confidence = predicted.values[np.arange(len(y)), guesses]
    counts = np.bincount(y * classes + guesses, minlength=classes**2).reshape(classes, -1)
    wrong = np.flatnonzero(guesses != y)
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_SHOWN]]
    mistakes = [
        Mistake(
            int(y[row]), int(guesses[row]), float(confidence[row]), _pixels(pictures[row]), int(row)
        )
        for row in surest
        if pictures is not None
    ]
    if predicted.positive is None:
        return Confusion(counts.tolist(), mistakes, _reliability(confidence, guesses == y))
    scores, is_positive = predicted.values[:, predicted.positive], y == predicted.positive
    _, precision, recall = precision_recall(scores, is_positive)
    curve = Curve(thinned(recall, CURVE_POINTS).tolist(), thinned(precision, CURVE_POINTS).tolist())
    return Confusion(counts.tolist(), mistakes, _reliability(scores, is_positive), curve)


def _reliability(probabilities: Array, came_true: Array) -> Curve:
    """In bins of equal size: the mean probability, and how often it came true."""
    count = min(MOST_BINS, max(1, len(came_true) // ROWS_PER_BIN))
    bins = np.array_split(np.argsort(probabilities), count)
    return Curve(
        [float(probabilities[rows].mean()) for rows in bins],
        [float(came_true[rows].mean()) for rows in bins],
    )


def _pixels(picture: Array) -> bytes:
    if picture.dtype != np.uint8:
        picture = (255 * (picture - picture.min()) / (np.ptp(picture) or 1)).astype(np.uint8)
    return picture.tobytes()
