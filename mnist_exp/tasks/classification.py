"""Telling classes apart. Labels are class indices."""

import math
from typing import Any

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.portable.predictor import Calibration, Temperature
from mnist_exp.spec.params import Config
from mnist_exp.tasks.errors import Confusion, Mistake
from mnist_exp.tasks.metrics import ACCURACY, BALANCED_ACCURACY, LOG_LOSS, ROC_AUC, Metric
from mnist_exp.tasks.protocol import Targets

IMBALANCE = 3  # the largest class over the smallest, from which plain accuracy misleads
MISTAKES_SHOWN = 16


class Classification:
    name = "classification"
    losses: tuple[str, ...] = ("cross_entropy", "mse", "quadratic")
    metrics: tuple[Metric, ...] = (ACCURACY, BALANCED_ACCURACY, ROC_AUC, LOG_LOSS)
    usual: tuple[Metric, ...] = (ACCURACY, LOG_LOSS)
    smooth = LOG_LOSS

    def __init__(self, classes: int) -> None:
        self.outputs = classes

    def counts(self, y: Array) -> Array:
        return np.bincount(y, minlength=self.outputs)

    def strata(self, y: Array) -> Array:
        return y

    def default_metric(self, y: Array) -> tuple[Metric, str]:
        ratio = self.counts(y).max() / self.counts(y).min()
        if ratio <= IMBALANCE:
            return ACCURACY, ""
        return BALANCED_ACCURACY, (
            f"The largest class is {ratio:.1f} times the smallest, "
            "so trials are ranked by balanced accuracy. Set `metric` to choose another."
        )

    def defaults(self, y: Array, metric: Metric) -> dict[str, Any]:
        is_balanced = metric.name == BALANCED_ACCURACY.name
        return {"loss": "cross_entropy", "class_weight": "balanced" if is_balanced else "none"}

    def targets(self, config: Config, y: Array, train: Array) -> Targets:
        smoothing, classes = config["label_smoothing"], self.outputs
        table = np.eye(classes) * (1 - smoothing) + smoothing / classes
        weights = np.ones(classes, np.float32)
        if config["class_weight"] == "balanced":
            weights *= len(train) / classes / self.counts(y[train])
        return Targets(table.astype(np.float32), weights, y)

    def calibrate(self, config: Config, outputs: Array, y: Array, y_train: Array) -> Calibration:
        return Temperature(_best_temperature(outputs, y))

    def predictions(self, outputs: Array, calibration: Calibration) -> Array:
        assert isinstance(calibration, Temperature)
        by_class = np.ascontiguousarray(outputs.T, np.float64)  # sums over classes are faster so
        exponentials = np.exp((by_class - by_class.max(0)) / calibration.temperature)
        return (exponentials / exponentials.sum(0)).T

    def head(self, outputs: Any, calibration: Calibration) -> Any:
        from keras import layers

        assert isinstance(calibration, Temperature)
        outputs = layers.Rescaling(1 / calibration.temperature, name="calibrate")(outputs)
        return layers.Softmax(name="probabilities")(outputs)

    def constant_guess(self, y_train: Array, count: int) -> Array:
        return np.tile(self.counts(y_train) / len(y_train), (count, 1))

    def errors(self, predictions: Array, y: Array, pictures: Array | None) -> Confusion:
        guesses, confidence = predictions.argmax(1), predictions.max(1)
        counts = np.bincount(y * self.outputs + guesses, minlength=self.outputs**2)
        wrong = np.flatnonzero(guesses != y)
        surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_SHOWN]]
        mistakes = [
            Mistake(int(y[row]), int(guesses[row]), float(confidence[row]), _pixels(pictures[row]))
            for row in surest
            if pictures is not None
        ]
        return Confusion(counts.reshape(self.outputs, -1).tolist(), mistakes)


def _pixels(picture: Array) -> bytes:
    if picture.dtype != np.uint8:
        picture = (255 * (picture - picture.min()) / (np.ptp(picture) or 1)).astype(np.uint8)
    return picture.tobytes()


def _best_temperature(outputs: Array, y: Array) -> float:
    """The one with the least log loss.

    Labels are softened by one example in all, as in Platt scaling. Without that, a validation set
    with no mistakes would drive the temperature to 0.
    """
    shifted = np.ascontiguousarray(outputs.T, np.float64)
    shifted -= shifted.max(0)
    scale = float(-shifted.mean()) or 1.0
    shifted = (shifted / scale).astype(np.float32)
    doubt = 1 / (len(y) + 2)
    target = float((1 - doubt) * shifted[y, np.arange(len(y))].mean() + doubt * shifted.mean())
    # The loss is convex in the sharpness: Newton's method, which bisects where it would overshoot.
    low, high, sharpness = 1e-3, 1e4, 8.0
    for _ in range(30):
        shares = np.exp(np.maximum(shifted * sharpness, -60))  # denormal numbers are slow
        totals = shares.sum(0)
        shares *= shifted
        means = shares.sum(0) / totals
        slope = float(means.mean()) - target
        curvature = float(np.mean(np.einsum("ij,ij->j", shares, shifted) / totals - means**2))
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        step = sharpness - slope / max(curvature, 1e-30)
        previous, sharpness = sharpness, step if low <= step <= high else math.sqrt(low * high)
        if abs(sharpness / previous - 1) < 0.01:
            break
    return scale / sharpness
