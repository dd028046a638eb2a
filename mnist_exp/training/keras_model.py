"""The exported model: stock Keras layers from unscaled inputs to calibrated probabilities."""

import tempfile
from functools import partial
from pathlib import Path

import keras

from mnist_exp.spec.params import Config
from mnist_exp.training.model import Model


def to_bytes(config: Config, model: Model, temperature: float) -> bytes:
    weights = [model.widened(model.weights[0]), *model.weights[1:]]
    weights[-2:] = [array / temperature for array in weights[-2:]]
    x = inputs = keras.Input((len(model.used),), name="inputs")
    if config["scaling"] == "root":
        x = keras.ops.sqrt(x)
    # Two layers, so that the offset comes off first: `x * factor - c` loses digits on large x.
    x = keras.layers.Rescaling(1.0, (-model.widened(model.offset)).tolist(), name="centre")(x)
    x = keras.layers.Rescaling(model.widened(model.factor).tolist(), name="scale")(x)
    dense = partial(keras.layers.Dense, kernel_initializer="zeros")
    for index, width in enumerate(config["hidden_sizes"], 1):
        x = dense(width, config["activation"], name=f"hidden_{index}")(x)
    outputs = dense(len(weights[-1]), "softmax", name="probabilities")(x)
    network = keras.Model(inputs, outputs, name="mlp")
    network.set_weights(weights)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.keras"
        network.save(path)
        return path.read_bytes()
