"""The dense network as a trainer. TensorFlow is imported only by what runs in a worker."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from mnist_exp import machine
from mnist_exp.arrays import Array, Weights
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable.predictor import Calibration
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import Spec
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.trainers import learning, scaling
from mnist_exp.trainers.dense import sizing
from mnist_exp.trainers.dense.data import DenseData
from mnist_exp.trainers.dense.model import Model
from mnist_exp.trainers.dense.views import keras_file
from mnist_exp.trainers.learning import NetworkState, weights_hash
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Environment, Leg
from mnist_exp.trainers.reports import LegReport
from mnist_exp.trainers.validation import Validation

# Weights, gradients, two optimizer slots and the best weights, and copies of those in transit.
BYTES_PER_WEIGHT = 4 * 12
SIZED_BY = ("batch_size", "numeric_embedding", "input_scale")


class DenseTrainer:
    environment: ClassVar = Environment(
        preload="mnist_exp.trainers.dense.training",
        # One thread per worker beats threads inside a model, and fixes the order of every sum.
        variables={
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "TF_NUM_INTRAOP_THREADS": "1",
            "TF_NUM_INTEROP_THREADS": "1",
            "TF_ENABLE_ONEDNN_OPTS": "0",
            "TF_CPP_MIN_LOG_LEVEL": "3",
            "CUDA_VISIBLE_DEVICES": "-1",
            "KERAS_BACKEND": "tensorflow",
        },
        # TensorFlow and Keras import these if they find them, which doubles the wait.
        hidden=("scipy", "sklearn", "pandas", "matplotlib", "jax", "tensorboard"),
    )

    def __init__(self, spec: Spec, data: Dataset) -> None:
        """Refuses a space that cannot be trained on this data, or on this machine."""
        scalings = scaling.kinds(spec, data.inputs)
        self.metric = METRICS[str(spec.metric)]
        self.inputs = data.inputs
        self.data = DenseData(data, scalings)
        self.shape = sizing.Shape.of(data)
        self._check_memory(spec)

    def load(self) -> None:
        """The workers' host has imported all."""

    def first_guesses(self, space: Space) -> list[Config]:
        return sizing.first_guesses(space, self.shape)

    def plan(self, config: Config) -> Plan:
        return sizing.plan(config, self.shape)

    def run_leg(
        self, leg: Leg, state: NetworkState | None
    ) -> tuple[LegReport, NetworkState | None]:
        from mnist_exp.trainers.dense.training import Training

        data, config = self.data, leg.config
        training = Training(data, config, leg.seed, self.plan(config), data.training_rows)
        validation = Validation(data.task, self.metric, config, data.y, data.splits, data.units)
        return learning.run_leg(training, validation, leg, state)

    def save(self, config: Config, state: NetworkState) -> bytes:
        return self._model(config, state.weights).to_bytes()

    def test_predictions(self, config: Config, saved: bytes, calibration: Calibration) -> Array:
        model = Model.from_bytes(saved)
        outputs = self._outputs(config, model, [self.data.splits.test] * model.members)
        return np.mean([self.data.task.predictions(each, calibration) for each in outputs], 0)

    def validation_predictions(
        self, config: Config, saved: bytes, calibration: Calibration
    ) -> Array:
        outputs = self._outputs(config, Model.from_bytes(saved), self.data.validation_rows)
        return self.data.task.predictions(np.concatenate(outputs), calibration)

    def shuffled_predictions(
        self, config: Config, saved: bytes, calibration: Calibration, columns: list[Array]
    ) -> Iterator[Array]:
        from mnist_exp.trainers.dense.training import GRAPHS, Evaluator

        model, rows = Model.from_bytes(saved), self.data.validation_rows
        evaluator = Evaluator(self.data, config, model.scaling, model.members)
        GRAPHS.load(model.weights(config))
        places = np.cumsum(model.varying) - 1
        for inputs in columns:
            outputs = evaluator.outputs(rows, places[inputs[model.varying[inputs]]])
            yield self.data.task.predictions(np.concatenate(outputs), calibration)

    def refit(self, config: Config, seed: int, epochs: float) -> tuple[bytes, str] | None:
        from mnist_exp.trainers.dense.training import Training

        rows = self.data.splits.learning
        plan = sizing.plan(config, replace(self.shape, examples=len(rows), folds=1))
        training = Training(self.data, config, seed, plan, [rows])
        weights = learning.refit(training, self.plan(config), epochs)
        if weights is None:
            return None
        return self._model(config, weights).to_bytes(), weights_hash(weights.values())

    def keras_file(self, config: Config, saved: bytes, calibration: Calibration) -> bytes:
        return keras_file(None, config, saved, self.inputs, calibration)

    def _model(self, config: Config, weights: Weights) -> Model:
        scaled = self.data.scalings[config["scaling"]]
        return Model(list(weights.values()), self.data.varying, scaled, self.data.kinds)

    def _outputs(self, config: Config, model: Model, rows: list[Array]) -> list[Array]:
        from mnist_exp.trainers.dense.training import Evaluator

        evaluator = Evaluator(self.data, config, model.scaling, model.members)
        return evaluator.outputs_of(model.weights(config), rows)

    @staticmethod
    def holds(saved: bytes, expected_hash: str) -> bool:
        return learning.has_hash(lambda: Model.from_bytes(saved).arrays, expected_hash)

    def _check_memory(self, spec: Spec) -> None:
        space, available = spec.space, machine.memory_bytes()
        most = {name: max(space.values(name)) for name in SIZED_BY}
        for sizes in space.values("hidden_sizes"):
            plan = self.plan(most | {"hidden_sizes": sizes, "steps": 1})
            size = plan.size // self.shape.folds
            needed = plan.size * BYTES_PER_WEIGHT + 16 * self.shape.folds * plan.batch * sum(sizes)
            if needed > available:
                raise spec.node("params", "hidden_sizes").error(
                    f"{list(sizes)} has {size:,} weights and needs about {needed / 2**30:,.0f} "
                    f"GB of memory to train; this machine has {available / 2**30:,.0f} GB. "
                    "Use narrower or fewer layers."
                )
