"""A user's Keras model as a trainer. Keras is imported only by what runs in a worker."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec.structs import replace

from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.errors import Error
from mnist_exp.portable import own_code
from mnist_exp.portable.predictor import Calibration
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import Goal, Spec
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.tasks.metrics import Metric, Predicted
from mnist_exp.trainers import faults, learning, scaling
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.trainers.keras_model.blueprint import Blueprint, Findings
from mnist_exp.trainers.keras_model.data import KerasData
from mnist_exp.trainers.keras_model.model import Model
from mnist_exp.trainers.learning import NetworkState, weights_hash
from mnist_exp.trainers.plan import Plan, count_steps
from mnist_exp.trainers.protocol import Environment, Leg
from mnist_exp.trainers.reports import LegReport
from mnist_exp.trainers.validation import Validation

if TYPE_CHECKING:
    from mnist_exp.trainers.keras_model.learner import KerasLearner

GPU_PRODUCTS = 1e8  # in one update: with fewer, a core is as fast
_BACKEND = os.environ.get("KERAS_BACKEND", "tensorflow")
_THEIRS = ("CUDA_VISIBLE_DEVICES", "KERAS_BACKEND", "TF_ENABLE_ONEDNN_OPTS")


@dataclass(frozen=True)
class RunState:
    network: NetworkState
    seed: int


class OwnMetrics:
    """Those that the model was compiled with, the same for every config. They work in a worker."""

    def __init__(self, blueprint: Blueprint, config: Config) -> None:
        self.blueprint, self.config = blueprint, config
        self._built: Any = None
        self._latest: tuple[Predicted, dict[str, float]] | None = None

    def metric(self, name: str, goal: Goal) -> Metric:
        return Metric(name.lower(), goal, partial(self._value, name), is_own=True)

    def _value(self, name: str, predicted: Predicted, y: Array) -> float:
        from mnist_exp.trainers.keras_model import building, probing

        if self._latest is None or self._latest[0] is not predicted:
            self._built = self._built or building.Built(self.blueprint, self.config, 0)
            self._latest = predicted, probing.own_scores(self._built, predicted.values, y)
        return self._latest[1][name]


class KerasTrainer:
    environment: ClassVar = Environment(
        preload="mnist_exp.trainers.keras_model.learner",
        variables={
            **{k: v for k, v in DenseTrainer.environment.variables.items() if k not in _THEIRS},
            "PYTHONUNBUFFERED": "1",
        },
        hidden=DenseTrainer.environment.hidden if _BACKEND == "tensorflow" else (),
        defaults={
            "KERAS_BACKEND": _BACKEND,
            "TF_ENABLE_ONEDNN_OPTS": "1",
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        },
        runs_own_code=True,
    )

    def __init__(self, spec: Spec, data: Dataset, blueprint: Blueprint, findings: Findings) -> None:
        self.blueprint = blueprint
        self.data = KerasData(data, scaling.kinds(spec, data.inputs))
        self.products = findings.products
        is_large = findings.products * max(spec.space.values("batch_size")) >= GPU_PRODUCTS
        self.gpus = (
            findings.gpus if spec.device == "gpu" or (spec.device == "auto" and is_large) else 0
        )
        own, built_in = OwnMetrics(blueprint, findings.config), {m.name for m in data.task.metrics}
        metrics = (own.metric(name, spec.goal or "minimize") for name in findings.metrics)
        by_name = {each.name: each for each in metrics if each.name not in built_in}
        self.metric = by_name.get(str(spec.metric)) or METRICS[str(spec.metric)]
        self.own = [each for each in by_name.values() if each.stem != "loss"]

    def load(self) -> None:
        with suppress(*faults.FAULTS), self._device():  # the leg meets it again, and reports it
            own_code.load(self.blueprint.code)

    def first_guesses(self, space: Space) -> list[Config]:
        return []

    def plan(self, config: Config, rows: list[Array] | None = None) -> Plan:
        """Every config is taken to cost what the first one does."""
        rows = rows or self.data.training_rows
        examples = max(map(len, rows))
        batch = min(config["batch_size"], examples)
        an_example = self.products * (1e-12 if self.gpus else 5e-11)
        return Plan(
            examples=examples,
            batch=batch,
            steps=count_steps(config, examples, batch),
            size=0,
            update_seconds=len(rows) * (3e-4 + 3 * batch * an_example),
            measure_seconds=5e-3 + len(self.data.splits.validation) * an_example,
        )

    def run_leg(self, leg: Leg, state: RunState | None) -> tuple[LegReport, RunState | None]:
        data, began = self.data, time.perf_counter()
        validation = Validation(
            data.task, self.metric, leg.config, data.y, data.splits, data.units, self.own
        )
        try:
            with self._device():
                learner = self._learner(leg.config, leg.seed, data.training_rows)
                earlier = state.network if state else None
                report, network = learning.run_leg(learner, validation, leg, earlier)
        except faults.FAULTS as error:
            return faults.failure(error, [], began), None
        report = replace(report, size=learner.size, seconds=time.perf_counter() - began)
        return report, RunState(network, leg.seed) if network else None

    def save(self, config: Config, state: RunState) -> bytes:
        return Model(state.network.weights, state.seed).to_bytes()

    @staticmethod
    def holds(saved: bytes, expected_hash: str) -> bool:
        return learning.has_hash(lambda: Model.from_bytes(saved).weights.values(), expected_hash)

    def test_predictions(self, config: Config, saved: bytes, calibration: Calibration) -> Array:
        with self._loaded(config, saved) as learner:
            outputs = learner.outputs([self.data.splits.test] * len(learner.members))
        return np.mean([self.data.task.predictions(each, calibration) for each in outputs], 0)

    def validation_predictions(
        self, config: Config, saved: bytes, calibration: Calibration
    ) -> Array:
        with self._loaded(config, saved) as learner:
            return self.data.task.predictions(learner.validate()[0], calibration)

    def shuffled_predictions(
        self, config: Config, saved: bytes, calibration: Calibration, columns: list[Array]
    ) -> Iterator[Array]:
        with self._loaded(config, saved) as learner:
            for inputs in columns:
                outputs = learner.outputs(self.data.validation_rows, inputs)
                yield self.data.task.predictions(np.concatenate(outputs), calibration)

    def refit(self, config: Config, seed: int, epochs: float) -> tuple[bytes, str] | None:
        with self._finishing():
            learner = self._learner(config, seed, [self.data.splits.learning])
            weights = learning.refit(learner, self.plan(config), epochs)
        if weights is None:
            return None
        return Model(weights, seed).to_bytes(), weights_hash(weights.values())

    def keras_file(self, config: Config, saved: bytes, calibration: Calibration) -> bytes:
        from mnist_exp.trainers.keras_model import saving

        with self._finishing():
            model = Model.from_bytes(saved)
            return saving.keras_file(self.blueprint, self.data, config, model, calibration)

    def _device(self) -> Any:
        from mnist_exp.trainers.keras_model import devices

        return devices.scope(bool(self.gpus))

    def _learner(self, config: Config, seed: int, rows: list[Array]) -> "KerasLearner":
        from mnist_exp.trainers.keras_model.learner import KerasLearner

        plan = self.plan(config, rows)
        return KerasLearner(self.blueprint, self.data, config, seed, plan, rows, bool(self.gpus))

    @contextmanager
    def _finishing(self) -> Iterator[None]:
        with faults.refused("The winner's model could not be finished", Error), self._device():
            yield

    @contextmanager
    def _loaded(self, config: Config, saved: bytes) -> Iterator["KerasLearner"]:
        with self._finishing():
            model = Model.from_bytes(saved)
            learner = self._learner(config, model.seed, self.data.training_rows)
            learner.load(model.weights)
            yield learner


def look(_: object, blueprint: Blueprint, configs: list[Config]) -> Findings:
    """A job for a worker, before any trial."""
    from mnist_exp.trainers.keras_model import probing

    return probing.look(blueprint, configs)
