"""Predicting a quantity. Labels are float64, in their own units."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from mnist_exp.arrays import Array, thinned
from mnist_exp.portable.predictor import Calibration, Decision, LogScale, TargetScale
from mnist_exp.spec.params import Config
from mnist_exp.tasks.errors import Residuals
from mnist_exp.tasks.metrics import MAE, R2, RMSE, Metric, Predicted
from mnist_exp.tasks.protocol import Targets

STRATA, ROWS_PER_STRATUM = 10, 30
LONG_TAIL = 1.0  # skewness
HEADROOM = 1.25  # over the largest target: one odd input must not be blown up by the exponential
POINTS_SHOWN = 2000


class Regression:
    name = "regression"
    outputs = 1
    losses: tuple[str, ...] = ("mse", "mae", "huber")
    metrics: tuple[Metric, ...] = (RMSE, MAE, R2)
    usual = metrics
    smooth = RMSE

    def strata(self, y: Array) -> Array:
        count = min(STRATA, max(1, len(y) // ROWS_PER_STRATUM))
        ranks = np.argsort(np.argsort(y, kind="stable"))
        return ranks * count // len(y)

    def default_metric(self, y: Array) -> tuple[Metric, str]:
        return RMSE, ""

    def defaults(self, y: Array, metric: Metric, folds: int) -> dict[str, Any]:
        skew, skew_of_log = _skewness(y), _skewness(np.log(y + _shift(y)))
        # A heap of zeros says "none", not "very little", and a logarithm would lose their mean.
        suits_log = y.min() > 0 and skew > LONG_TAIL and abs(skew_of_log) < skew / 2
        return {"loss": "mse", "target_scaling": "log" if suits_log else "standard"}

    def targets(self, config: Config, y: Array, train: Array) -> Targets:
        scale = fit_scale(config, y[train])
        if isinstance(scale, LogScale):
            y = np.log(np.maximum(y, y[train].min()) + scale.shift)
        table = ((y - scale.mean) / scale.deviation).astype(np.float32)[:, None]
        return Targets(table, np.ones(len(y), np.float32), np.arange(len(y), dtype=np.int32))

    def calibrate(self, config: Config, outputs: Array, y: Array, y_train: Array) -> Calibration:
        scale = fit_scale(config, y_train)
        if not isinstance(scale, LogScale) or config["loss"] == "mae":  # a median needs no mending
            return scale
        # The exponential of a mean logarithm falls short of the mean: Duan's smearing estimate.
        predicted = np.maximum(self.predictions(outputs, scale)[:, 0], y_train.min())
        ratios = (np.maximum(y, y_train.min()) + scale.shift) / (predicted + scale.shift)
        return replace(scale, mean=scale.mean + math.log(ratios.mean()))

    def predictions(self, outputs: Array, calibration: Calibration) -> Array:
        assert isinstance(calibration, TargetScale)
        values = outputs.astype(np.float64) * calibration.deviation + calibration.mean
        if isinstance(calibration, LogScale):
            return np.exp(np.minimum(values, calibration.ceiling)) - calibration.shift
        return values

    def head(self, outputs: Any, calibration: Calibration) -> Any:
        from keras import layers, ops

        assert isinstance(calibration, TargetScale)
        # float32 would lose the small differences between large targets.
        unscale = layers.Rescaling(calibration.deviation, calibration.mean, dtype="float64")
        values = unscale(outputs)
        if isinstance(calibration, LogScale):
            values = ops.exp(ops.minimum(values, calibration.ceiling))
            return layers.Rescaling(1.0, -calibration.shift, dtype="float64")(values)
        return values

    def decision(
        self, metric: Metric, calibration: Calibration, values: Array, y: Array, y_train: Array
    ) -> Decision:
        return Decision()

    def decided(self, values: Array, decision: Decision) -> Predicted:
        return Predicted(values, values[:, 0])

    def constant_guess(self, y_train: Array, count: int, metric: Metric) -> Predicted:
        return self.decided(np.full((count, 1), y_train.mean()), Decision())

    def linear_model(self) -> Any:
        from sklearn.linear_model import RidgeCV

        return RidgeCV(np.logspace(-2, 4, 13))

    def linear_predictions(self, model: Any, x: Array) -> Array:
        return model.predict(x.astype(np.float64))[:, None]

    def errors(self, predicted: Predicted, y: Array, pictures: Array | None) -> Residuals:
        true, found = thinned(y, POINTS_SHOWN), thinned(predicted.labels, POINTS_SHOWN)
        return Residuals(true.tolist(), found.tolist())


def _skewness(values: Array) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))


def _shift(y: Array) -> float:
    """What makes every target positive, without setting the least ones far apart in the log."""
    if y.min() > 0:
        return 0.0
    above = y[y > y.min()] - y.min()
    return float((np.quantile(above, 0.25) if len(above) else 1) - y.min())


def fit_scale(config: Config, y: Array) -> TargetScale:
    if config["target_scaling"] == "none":
        return TargetScale(0.0, 1.0)
    if config["target_scaling"] == "standard":
        return TargetScale(float(y.mean()), float(y.std()) or 1.0)
    shift = _shift(y)
    logs = np.log(y + shift)
    ceiling = float(logs.max()) + math.log(HEADROOM)
    return LogScale(float(logs.mean()), float(logs.std()) or 1.0, shift, ceiling)
