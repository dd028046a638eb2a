"""What a trainer and the report need to know of a task."""

from dataclasses import dataclass
from typing import Any, Protocol

from mnist_exp.arrays import Array
from mnist_exp.portable.predictor import Calibration, Decision
from mnist_exp.spec.params import Config
from mnist_exp.tasks.errors import Errors
from mnist_exp.tasks.metrics import Metric, Predicted


@dataclass(frozen=True)
class Targets:
    """What the raw outputs are trained towards: `table[index[row]]`, with that entry's weight."""

    table: Array  # (entries, outputs) float32
    weights: Array  # (entries,) float32
    index: Array  # (examples,) int32


class Task(Protocol):
    name: str
    outputs: int  # of a network
    losses: tuple[str, ...]
    metrics: tuple[Metric, ...]  # all that may rank trials
    usual: tuple[Metric, ...]  # those on every curve; the first is the headline
    smooth: Metric  # the least noisy, which breaks ties; lower is better

    def strata(self, y: Array) -> Array:
        """Per example, the kind of which each part of a split should get its share."""

    def default_metric(self, y: Array) -> tuple[Metric, str]:
        """And the reason, if users should hear it."""

    def defaults(self, y: Array, metric: Metric, folds: int) -> dict[str, Any]:
        """Of the params that the labels decide."""

    def targets(self, config: Config, y: Array, train: Array) -> Targets:
        """For all of `y`, fitted on the rows in `train`."""

    def calibrate(self, config: Config, outputs: Array, y: Array, y_train: Array) -> Calibration:
        """From the raw outputs on validation examples, and their labels."""

    def predictions(self, outputs: Array, calibration: Calibration) -> Array:
        """Probabilities (examples, classes), or quantities (examples, 1)."""

    def head(self, outputs: Any, calibration: Calibration) -> Any:
        """The same as `predictions`, in stock Keras layers."""

    def decision(
        self, metric: Metric, calibration: Calibration, values: Array, y: Array, y_train: Array
    ) -> Decision:
        """The rule that suits the metric, from predictions on validation examples."""

    def decided(self, values: Array, decision: Decision) -> Predicted: ...

    def constant_guess(self, y_train: Array, count: int, metric: Metric) -> Predicted:
        """The best of a model that ignores its inputs."""

    def linear_model(self) -> Any:
        """A scikit-learn estimator, not yet fitted."""

    def linear_predictions(self, model: Any, x: Array) -> Array: ...

    def errors(self, predicted: Predicted, y: Array, pictures: Array | None) -> Errors:
        """Where a model goes wrong. `pictures` are the examples, if they can be shown."""
