"""All that the search, the workers and the views know of what is trained."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from mnist_exp.arrays import Array
from mnist_exp.portable.predictor import Calibration
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.tasks.metrics import Metric
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.reports import LegReport

State = Any  # all that a run carries from one leg to the next; only its trainer looks inside


@dataclass(frozen=True)
class Environment:
    """What a worker process needs before its first leg."""

    preload: str  # the module whose import takes long
    variables: Mapping[str, str]
    hidden: tuple[str, ...] = ()  # packages that a local worker is faster without
    defaults: Mapping[str, str] = field(default_factory=dict)  # variables that the user's outrank
    runs_own_code: bool = False
    holds_runs: bool = False  # whether a run lives in its worker between legs, and not in its state


@dataclass(frozen=True)
class Leg:
    config: Config
    seed: int
    stop: int  # the step to train up to
    extra_points: tuple[int, ...] = ()  # steps to measure at, besides each epoch's end and `stop`
    slot: int = 0  # no two runs that are under way have the same
    seconds: float | None = None  # what is left of `trial_timeout`


class Trainer(Protocol):
    """Made once from the data, and copied to each worker. No method changes it."""

    environment: ClassVar[Environment]

    def load(self) -> None:
        """In a worker: import what legs need, if that has not been done."""

    def first_guesses(self, space: Space) -> list[Config]:
        """A few configs of the space that are likely to do well, the likeliest first."""

    def plan(self, config: Config) -> Plan: ...

    def run_leg(self, leg: Leg, state: State | None) -> tuple[LegReport, State | None]:
        """In a worker. A pure function: however a run is cut into legs, it ends the same."""

    def save(self, config: Config, state: State) -> bytes:
        """The saved form of a complete run's model. Empty if it has none."""

    @staticmethod
    def holds(saved: bytes, expected_hash: str) -> bool:
        """Whether a saved model is whole, and has these very weights."""


class ModelTrainer(Trainer, Protocol):
    """One that learns from our data, and whose winner is tested and exported."""

    metric: Metric

    def test_predictions(self, config: Config, saved: bytes, calibration: Calibration) -> Array:
        """In a worker. With folds, the mean of their networks' predictions."""

    def validation_predictions(
        self, config: Config, saved: bytes, calibration: Calibration
    ) -> Array:
        """In a worker. With folds, each row's is from the network that left it out."""

    def shuffled_predictions(
        self, config: Config, saved: bytes, calibration: Calibration, columns: list[Array]
    ) -> Iterator[Array]:
        """In a worker: `validation_predictions`, with each column's inputs shuffled in turn."""

    def refit(self, config: Config, seed: int, epochs: float) -> tuple[bytes, str] | None:
        """In a worker: a saved model and its hash, from all rows outside the test part.

        None if it diverges.
        """

    def keras_file(self, config: Config, saved: bytes, calibration: Calibration) -> bytes:
        """In a worker: model.keras, from unscaled inputs to predictions."""
