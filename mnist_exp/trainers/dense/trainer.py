"""The dense network as a trainer. TensorFlow is imported only by what runs in a worker."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from mnist_exp import machine
from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable.predictor import Calibration, Inputs
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import Spec
from mnist_exp.tasks.catalogue import METRICS, task_of
from mnist_exp.trainers.dense import scaling, sizing, suggesting
from mnist_exp.trainers.dense.data import DenseData
from mnist_exp.trainers.dense.model import Model, weights_hash
from mnist_exp.trainers.dense.network import Weights
from mnist_exp.trainers.dense.state import DenseState
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Environment, Leg
from mnist_exp.trainers.reports import LegReport

# Weights, gradients, two optimizer slots and the best weights, and copies of those in transit.
BYTES_PER_WEIGHT = 4 * 12
SIZED_BY = ("batch_size", "numeric_embedding", "input_scale")
UNITS_SHOWN, CLASSES_SHOWN = 24, 100


class DenseTrainer:
    environment: ClassVar = Environment(
        preload="mnist_exp.trainers.dense.leg",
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
        scalings = spec.space.values("scaling")
        if {"unit", "root"} & set(scalings) and not data.inputs.is_8bit:
            raise spec.node("params", "scaling").error(
                "`unit` and `root` are for 8-bit images, and this data is not. Use `standard`."
            )
        self.metric = METRICS[str(spec.metric)]
        self.data = DenseData(data, set(scalings))
        self.shape = sizing.Shape.of(data)
        self._check_memory(spec)

    @staticmethod
    def defaults(data: Dataset) -> dict[str, Any]:
        if not data.inputs.image:
            return {"scaling": "robust"}
        return {"scaling": "unit" if data.inputs.is_8bit else "standard"}

    @staticmethod
    def suggested_sweep(data: Dataset | None) -> tuple[dict[str, str], int]:
        return suggesting.suggested(sizing.Shape.of(data) if data else suggesting.ANY_TABLE)

    def first_guesses(self, space: Space) -> list[Config]:
        return sizing.first_guesses(space, self.shape)

    def plan(self, config: Config) -> Plan:
        return sizing.plan(config, self.shape)

    def run_leg(self, leg: Leg, state: DenseState | None) -> tuple[LegReport, DenseState | None]:
        from mnist_exp.trainers.dense.leg import LegRunner

        return LegRunner(self.data, self.metric, self.plan(leg.config), leg).run(state)

    def save(self, config: Config, state: DenseState) -> bytes:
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
        length = self.plan(config)
        # The same share of the schedule as the run had behind it at its best.
        share = epochs * length.examples / length.examples_seen(length.steps)
        training = Training(self.data, config, seed, plan, [rows])
        model = self._model(config, training.weights_after(max(1, round(share * plan.steps))))
        is_sound = all(np.isfinite(array).all() for array in model.arrays)
        return (model.to_bytes(), weights_hash(model.arrays)) if is_sound else None

    def _model(self, config: Config, weights: Weights) -> Model:
        scaled = self.data.scalings[config["scaling"]]
        return Model(list(weights.values()), self.data.varying, scaled, self.data.kinds)

    def _outputs(self, config: Config, model: Model, rows: list[Array]) -> list[Array]:
        from mnist_exp.trainers.dense.training import Evaluator

        evaluator = Evaluator(self.data, config, model.scaling, model.members)
        return evaluator.outputs_of(model.weights(config), rows)

    @staticmethod
    def holds(saved: bytes, expected_hash: str) -> bool:
        try:
            return weights_hash(Model.from_bytes(saved).arrays) == expected_hash
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError, OSError):
            return False

    @staticmethod
    def keras_model(config: Config, saved: bytes, inputs: Inputs, calibration: Calibration) -> Any:
        import keras

        model = Model.from_bytes(saved)
        first = keras.Input((len(model.varying),), name="inputs")
        whole = scaling.Scaling(*map(model.widened, model.scaling))
        x = scaling.to_keras(config["scaling"], first, whole)
        network, task = model.network(config), task_of(inputs)
        members = network.unstacked(model.weights(config))
        heads = [
            task.head(network.to_keras(each, x, model.varying), calibration) for each in members
        ]
        mean = keras.layers.Average(dtype=heads[0].dtype)(heads) if len(heads) > 1 else heads[0]
        return keras.Model(first, mean, name="mlp")

    @staticmethod
    def title(config: Config) -> str:
        sizes = "-".join(map(str, config["hidden_sizes"])) or "no hidden layer"
        return f"{sizes} {config.get('activation', '')}".strip()

    @staticmethod
    def unit_pictures(config: Config, saved: bytes, inputs: Inputs) -> dict[str, Array]:
        """The first layer: every output's weights, or the strongest hidden units'."""
        if not inputs.image:
            return {}
        model = Model.from_bytes(saved)
        network = model.network(config)
        weights = network.for_all_inputs(network.unstacked(model.weights(config))[0], model.varying)
        first, *later = (weights[layer.kernel] for layer in network.layers)
        if later:
            strength = np.linalg.norm(first, axis=0) * np.linalg.norm(later[0], axis=1)
            units = {f"unit {unit}": int(unit) for unit in np.argsort(-strength)[:UNITS_SHOWN]}
        else:
            names = inputs.classes[:CLASSES_SHOWN] or ["prediction"]
            units = {name: index for index, name in enumerate(names)}
        return {name: first[:, unit].reshape(inputs.image).mean(2) for name, unit in units.items()}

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
