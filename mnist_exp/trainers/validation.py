"""Scoring a run's raw outputs on the validation rows, as its exported model would be scored."""

from mnist_exp.arrays import Array
from mnist_exp.data.splits import Splits
from mnist_exp.portable.predictor import Calibration
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import badness
from mnist_exp.tasks.metrics import Metric
from mnist_exp.tasks.protocol import Task
from mnist_exp.trainers.reports import Outcome, Point


class Validation:
    def __init__(
        self, task: Task, metric: Metric, config: Config, y: Array, splits: Splits
    ) -> None:
        self.task = task
        self.metric = metric
        self.config = config
        self.y = y[splits.validation]
        self.y_train = y[splits.train]

    def scores(self, outputs: Array) -> dict[str, float]:
        """For a point on the curves."""
        predictions = self.task.predictions(outputs, self._calibration(outputs))
        metrics = {metric.name: metric for metric in (*self.task.usual, self.metric)}
        return {name: metric.value(predictions, self.y) for name, metric in metrics.items()}

    def is_better(self, point: Point, other: Point) -> bool:
        def key(each: Point) -> tuple[float, float]:
            return badness(self.metric.goal, each.values[self.metric.name]), each.values["val_loss"]

        return key(point) < key(other)

    def outcome(self, outputs: Array, epoch: float, weights_hash: str) -> Outcome:
        calibration = self._calibration(outputs)
        predictions = self.task.predictions(outputs, calibration)
        scores = {metric.name: metric.value(predictions, self.y) for metric in self.task.metrics}
        return Outcome(
            score=scores[self.metric.name],
            standard_error=self.metric.standard_error(predictions, self.y),
            tie_breaker=scores[self.task.smooth.name],
            scores=scores,
            calibration=calibration,
            epoch=epoch,
            weights_hash=weights_hash,
        )

    def _calibration(self, outputs: Array) -> Calibration:
        return self.task.calibrate(self.config, outputs, self.y, self.y_train)
