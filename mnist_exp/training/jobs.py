"""What a worker can be asked to do. Each job is a pure function of the data and its arguments.

The coordinator imports this module to name the jobs, so TensorFlow is imported inside them.
"""

from dataclasses import dataclass

from mnist_exp.data.dataset import Array, Dataset
from mnist_exp.spec.params import Config
from mnist_exp.store.records import Outcome, Point
from mnist_exp.training.model import Model

# One thread per worker beats threads inside a model, and fixes the order of every sum.
WORKER_ENV = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "CUDA_VISIBLE_DEVICES": "-1",
    "KERAS_BACKEND": "tensorflow",
}


@dataclass(frozen=True)
class State:
    """All that a trial carries from one leg to the next."""

    step: int
    weights: list[Array]
    slots: list[Array]  # the optimizer's
    best: Point | None = None
    best_weights: list[Array] | None = None  # None: the present ones


@dataclass(frozen=True)
class Leg:
    config: Config
    seed: int
    metric: str
    stop: int  # the step to train up to
    extra_points: tuple[int, ...] = ()  # steps to measure at, besides each epoch's end and `stop`


@dataclass(frozen=True)
class LegReport:
    points: list[Point]
    seconds: float
    diverged: str = ""  # the reason
    outcome: Outcome | None = None  # after the last step; the state then holds the kept weights


def run_leg(data: Dataset, leg: Leg, state: State | None) -> tuple[LegReport, State | None]:
    from mnist_exp.training.leg import LegRunner

    return LegRunner(data, leg.config, leg.seed).run(leg, state)


def test_outputs(data: Dataset, config: Config, model: Model) -> Array:
    from mnist_exp.training.leg import Evaluator

    return Evaluator(data, config).outputs_of(model.weights, data.test)


def keras_file(_: object, config: Config, model: Model, temperature: float) -> bytes:
    from mnist_exp.training import keras_model

    return keras_model.to_bytes(config, model, temperature)


def keras_probabilities(x: Array, path: str) -> Array:
    from mnist_exp.portable.serving import load_network

    return load_network(path)(x)
