"""What a saved dense network gives with no data at hand: its Keras twin, and pictures of it."""

from typing import Any

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.portable.predictor import Calibration, Inputs
from mnist_exp.spec.params import Config
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.trainers import exporting, scaling
from mnist_exp.trainers.dense.model import Model

UNITS_SHOWN, CLASSES_SHOWN = 24, 100


def keras_model(config: Config, saved: bytes, inputs: Inputs, calibration: Calibration) -> Any:
    """From unscaled inputs to predictions."""
    import keras

    model = Model.from_bytes(saved)
    first = keras.Input((len(model.varying),), name="inputs")
    x = scaling.to_keras(config["scaling"], first, model.scaling.widened(model.varying))
    network, task = model.network(config), task_of(inputs)
    members = network.unstacked(model.weights(config))
    heads = [task.head(network.to_keras(each, x, model.varying), calibration) for each in members]
    return exporting.averaged(first, heads, "mlp")


def keras_file(
    _: object, config: Config, saved: bytes, inputs: Inputs, calibration: Calibration
) -> bytes:
    """A job for a worker."""
    return exporting.as_file(keras_model(config, saved, inputs, calibration))


def unit_pictures(config: Config, saved: bytes, inputs: Inputs) -> dict[str, Array]:
    """The first layer as pictures, by caption: each output's weights, or the strongest units'."""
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
