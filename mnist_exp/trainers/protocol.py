"""All that the search, the workers and the views know of what is trained."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable.predictor import Calibration, Inputs
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import Spec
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


@dataclass(frozen=True)
class Leg:
    config: Config
    seed: int
    stop: int  # the step to train up to
    extra_points: tuple[int, ...] = ()  # steps to measure at, besides each epoch's end and `stop`


class Trainer(Protocol):
    """Made once from the data, and copied to each worker. No method changes it."""

    environment: ClassVar[Environment]
    metric: Metric

    def __init__(self, spec: Spec, data: Dataset) -> None:
        """Refuses a space that cannot be trained on this data, or on this machine."""

    @staticmethod
    def defaults(data: Dataset) -> dict[str, Any]:
        """Of the params that the inputs decide."""

    @staticmethod
    def suggested_sweep(data: Dataset | None) -> tuple[dict[str, str], int]:
        """The `params` that suit the data, each as YAML, and how many trials. None: any table."""

    def first_guesses(self, space: Space) -> list[Config]:
        """A few configs of the space that are likely to do well, the likeliest first."""

    def plan(self, config: Config) -> Plan: ...

    def run_leg(self, leg: Leg, state: State | None) -> tuple[LegReport, State | None]:
        """In a worker. A pure function: however a run is cut into legs, it ends the same."""

    def save(self, config: Config, state: State) -> bytes:
        """The saved form of a complete run's model."""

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

    @staticmethod
    def holds(saved: bytes, expected_hash: str) -> bool:
        """Whether a saved model is whole, and has these very weights."""

    @staticmethod
    def keras_model(config: Config, saved: bytes, inputs: Inputs, calibration: Calibration) -> Any:
        """In a worker: from unscaled inputs to predictions."""

    @staticmethod
    def title(config: Config) -> str:
        """The model in a few words."""

    @staticmethod
    def unit_pictures(config: Config, saved: bytes, inputs: Inputs) -> dict[str, Array]:
        """Weights that can be looked at as (height, width) pictures, by caption."""
