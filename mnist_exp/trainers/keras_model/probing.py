"""A first look at a user's model, and the metrics that it was compiled with."""

from typing import Any

import keras
import numpy as np
from keras import ops

from mnist_exp.arrays import Array
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import Goal
from mnist_exp.trainers import faults
from mnist_exp.trainers.keras_model import devices
from mnist_exp.trainers.keras_model.blueprint import Blueprint, Findings
from mnist_exp.trainers.keras_model.building import Built

GOALS: dict[Any, Goal] = {"up": "maximize", "down": "minimize"}


def look(blueprint: Blueprint, configs: list[Config]) -> Findings:
    """At the first config that builds. Only if none does is the sweep refused."""
    faults.checked(blueprint.code, "params", "input_shape", "outputs")
    for config in configs[:-1]:
        try:
            return _findings(blueprint, config)
        except faults.FAULTS:
            continue
    with faults.refused(f"`{blueprint.code.function}` fails on every config that was tried"):
        return _findings(blueprint, configs[-1])


def _findings(blueprint: Blueprint, config: Config) -> Findings:
    built = Built(blueprint, config, 0)
    metrics: dict[str, Goal | None] = {}
    if built.is_compiled:
        outputs = built.sample_outputs
        names = _scores(built, np.zeros(len(outputs), int), outputs)
        parts = [part for each in built.model.metrics for part in getattr(each, "metrics", [])]
        goals = {part.name: GOALS.get(getattr(part, "_direction", None)) for part in parts}
        metrics = {name: GOALS["down"] if name == "loss" else goals.get(name) for name in names}
    is_linear = built.last_activation == "linear"
    gpus, backend = devices.gpu_count(), keras.backend.backend()
    return Findings(config, built.is_compiled, is_linear, metrics, built.products, gpus, backend)


def own_scores(built: Built, predictions: Array, y: Array) -> dict[str, float]:
    """Of calibrated probabilities, or of quantities in the label's units."""
    is_quantity = built.task.name == "regression"
    outputs = predictions if is_quantity else built.ending.like_outputs(predictions)
    return _scores(built, y, outputs.reshape(-1, *built.sample_outputs.shape[1:]))


def _scores(built: Built, y: Array, outputs: Array) -> dict[str, float]:
    model, labels, found = built.model, ops.array(built.labels(y)), ops.array(outputs, "float32")
    model.reset_metrics()
    values = model.compute_metrics(None, labels, found)
    # What a regulariser adds is the same for all predictions, and no part of a score.
    penalty = sum(model.losses)
    values = {**values, "loss": model.compute_loss(None, labels, found) - penalty}
    return {name: float(ops.convert_to_numpy(value).mean()) for name, value in values.items()}
