"""Telling classes apart. Labels are class indices."""

from typing import Any

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.portable import serving
from mnist_exp.portable.predictor import Calibration, Decision, Temperature
from mnist_exp.spec.params import Config
from mnist_exp.tasks import calibration as calibrating
from mnist_exp.tasks import diagnosis, thresholds
from mnist_exp.tasks.errors import Confusion
from mnist_exp.tasks.metrics import (
    ACCURACY,
    AVERAGE_PRECISION,
    BALANCED_ACCURACY,
    F1,
    LOG_LOSS,
    ROC_AUC,
    Metric,
    Predicted,
)
from mnist_exp.tasks.protocol import Targets

IMBALANCE = 3  # the largest class over the smallest, from which plain accuracy misleads
HANDFUL = 50  # examples of a class, too few to give it the weight of a whole class
EVEN_RATIO, MANY_CLASSES = 1.3, 5  # then no class's rate can be far off


class Classification:
    name = "classification"
    losses: tuple[str, ...] = ("cross_entropy", "mse", "quadratic")
    metrics: tuple[Metric, ...] = (
        ACCURACY,
        BALANCED_ACCURACY,
        ROC_AUC,
        LOG_LOSS,
        F1,
        AVERAGE_PRECISION,
    )
    usual: tuple[Metric, ...] = (ACCURACY, LOG_LOSS)
    smooth = LOG_LOSS

    def __init__(self, classes: int, positive: int | None = None) -> None:
        self.outputs = classes
        self.positive = positive

    def counts(self, y: Array) -> Array:
        """At least 1 each: a split by time or by groups can leave a class out."""
        return np.maximum(np.bincount(y, minlength=self.outputs), 1)

    def strata(self, y: Array) -> Array:
        return y

    def default_metric(self, y: Array) -> tuple[Metric, str]:
        counts = self.counts(y)
        if (ratio := counts.max() / counts.min()) <= IMBALANCE:
            return ACCURACY, ""
        reason = f"The largest class is {ratio:.1f} times the smallest"
        remedy = "Set `metric` to choose another."
        if counts.min() < HANDFUL:
            rare = f"which has only {counts.min()} examples to learn from"
            return LOG_LOSS, f"{reason}, {rare}, so trials are ranked by log loss. {remedy}"
        return BALANCED_ACCURACY, f"{reason}, so trials are ranked by balanced accuracy. {remedy}"

    def defaults(self, y: Array, metric: Metric, folds: int) -> dict[str, Any]:
        is_balanced, counts = metric == BALANCED_ACCURACY, self.counts(y)
        is_even = counts.max() <= EVEN_RATIO * counts.min() and len(counts) >= MANY_CLASSES
        return {
            "loss": "cross_entropy",
            "class_weight": "balanced" if is_balanced else "none",
            "calibration": "temperature" if is_even and folds == 1 and not is_balanced else "rates",
        }

    def targets(self, config: Config, y: Array, train: Array) -> Targets:
        smoothing, classes = config["label_smoothing"], self.outputs
        table = np.eye(classes) * (1 - smoothing) + smoothing / classes
        return Targets(table.astype(np.float32), self._class_weights(config, y[train]), y)

    def _class_weights(self, config: Config, y_train: Array) -> Array:
        weights = np.ones(self.outputs, np.float32)
        if config["class_weight"] == "balanced":
            weights *= len(y_train) / self.outputs / self.counts(y_train)
        return weights

    def calibrate(self, config: Config, outputs: Array, y: Array, y_train: Array) -> Calibration:
        if config["calibration"] == "temperature":
            return calibrating.by_temperature(outputs, y)
        undone = -np.log(self._class_weights(config, y_train), dtype=np.float64)
        return calibrating.by_rates(outputs, y, self._shares(y_train), undone)

    def predictions(self, outputs: Array, calibration: Calibration) -> Array:
        assert isinstance(calibration, Temperature)
        return calibrating.probabilities(outputs, calibration)

    def head(self, outputs: Any, calibration: Calibration) -> Any:
        from keras import layers

        assert isinstance(calibration, Temperature)
        calibrate = layers.Rescaling(1 / calibration.temperature, calibration.offsets or 0.0)
        return layers.Softmax()(calibrate(outputs))

    def decision(
        self, metric: Metric, calibration: Calibration, values: Array, y: Array, y_train: Array
    ) -> Decision:
        assert isinstance(calibration, Temperature)
        if metric == F1 and self.positive is not None:
            return Decision(
                threshold=thresholds.for_f1(values[:, self.positive], y == self.positive)
            )
        # With no offsets, the outputs still carry the class weights of training.
        if metric == BALANCED_ACCURACY and calibration.offsets:
            return Decision(shares=self._shares(y_train).tolist())
        return Decision()

    def decided(self, values: Array, decision: Decision) -> Predicted:
        return Predicted(values, serving.decide(values, decision, self.positive), self.positive)

    def constant_guess(self, y_train: Array, count: int, metric: Metric) -> Predicted:
        values = np.tile(self._shares(y_train), (count, 1))
        return self.decided(values, Decision(threshold=0 if metric == F1 else None))

    def linear_model(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(max_iter=60)

    def linear_predictions(self, model: Any, x: Array) -> Array:
        values = np.zeros((len(x), self.outputs))
        values[:, model.classes_] = model.predict_proba(x)
        return values

    def errors(self, predicted: Predicted, y: Array, pictures: Array | None) -> Confusion:
        return diagnosis.confusion(predicted, y, pictures)

    def _shares(self, y: Array) -> Array:
        return self.counts(y) / self.counts(y).sum()
