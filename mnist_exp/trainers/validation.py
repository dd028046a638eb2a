"""Scoring a run's raw outputs on the validation rows, as its exported model would be scored."""

from collections.abc import Sequence

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.splits import Splits
from mnist_exp.portable.predictor import Calibration, Decision
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import badness
from mnist_exp.tasks.intervals import standard_error
from mnist_exp.tasks.metrics import Metric, Predicted
from mnist_exp.tasks.protocol import Task
from mnist_exp.trainers.reports import Outcome, Point


class Validation:
    """Outputs are for `Splits.validation`: with folds, each from the network that left it out."""

    def __init__(
        self,
        task: Task,
        metric: Metric,
        config: Config,
        y: Array,
        splits: Splits,
        units: Array,
        own: Sequence[Metric] = (),
    ) -> None:
        """`own` are the metrics that a user's model was compiled with."""
        self.own = own
        self.task = task
        self.metric = metric
        self.config = config
        self.y = y[splits.validation]
        self.y_train = y[splits.train]
        self.splits = splits
        self.units = units[splits.validation]

    def scores(self, outputs: Array) -> dict[str, float]:
        """For a point on the curves."""
        predicted = self._fit(outputs)[0]
        metrics = {metric.name: metric for metric in (*self.task.usual, *self.own, self.metric)}
        return {name: metric.value(predicted, self.y) for name, metric in metrics.items()}

    def is_as_good(self, point: Point, other: Point) -> bool:
        def key(each: Point) -> tuple[float, float]:
            return badness(self.metric.goal, each.values[self.metric.name]), each.values["val_loss"]

        return key(point) <= key(other)

    def outcome(self, outputs: Array, epoch: float, weights_hash: str) -> Outcome:
        predicted, calibration, decision = self._fit(outputs)
        metrics = {each.name: each for each in (*self.task.metrics, *self.own, self.metric)}
        scores = {name: metric.value(predicted, self.y) for name, metric in metrics.items()}
        folds = self.splits.roles[self.splits.validation]
        rows = [np.flatnonzero(folds == fold) for fold in range(self.splits.folds)]
        fold_scores = [self.metric.value(predicted[each], self.y[each]) for each in rows]
        return Outcome(
            score=scores[self.metric.name],
            standard_error=standard_error(self.metric, predicted, self.y, self.units),
            tie_breaker=scores[self.task.smooth.name],
            scores=scores,
            calibration=calibration,
            epoch=epoch,
            weights_hash=weights_hash,
            decision=decision,
            fold_scores=fold_scores if len(rows) > 1 else [],
        )

    def _fit(self, outputs: Array) -> tuple[Predicted, Calibration, Decision]:
        calibration = self.task.calibrate(self.config, outputs, self.y, self.y_train)
        values = self.task.predictions(outputs, calibration)
        decision = self.task.decision(self.metric, calibration, values, self.y, self.y_train)
        return self.task.decided(values, decision), calibration, decision
