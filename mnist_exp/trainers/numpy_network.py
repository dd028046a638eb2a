"""Run the built-in network's model.keras in NumPy: TensorFlow takes seconds to load.

A test holds each of these steps against Keras. A model with any other is left to Keras.
"""

import io
import json
import math
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.portable.serving import in_chunks

Config = dict[str, Any]


def _softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def _gelu(x: Array) -> Array:
    """By formula 7.1.26 of Abramowitz and Stegun, which is as exact as float32."""
    t = 1 / (1 + 0.3275911 * math.sqrt(0.5) * np.abs(x))
    series = t * (
        0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
    )
    tail = 0.5 * series * np.exp(-0.5 * np.square(x))  # of the normal distribution, beyond |x|
    return x * np.where(x > 0, 1 - tail, tail)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "tanh": np.tanh,
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "gelu": _gelu,
    "softmax": _softmax,
}


def _rescale(config: Config, _: list[Array], x: Array) -> Array:
    dtype = config["dtype"]["config"]["name"]
    return x.astype(dtype) * np.array(config["scale"], dtype) + np.array(config["offset"], dtype)


def _einsum(config: Config, weights: list[Array], x: Array) -> Array:
    return np.einsum(config["equation"], x, weights[0], optimize=True) + sum(weights[1:])


# Each takes the layer's config, its weights, and what it was called with.
STEPS: dict[str, Callable[..., Array]] = {
    "Rescaling": _rescale,
    "EinsumDense": _einsum,
    "Dense": lambda c, w, x: ACTIVATIONS[c["activation"]](x @ w[0] + w[1]),
    "Softmax": lambda c, w, x, mask=None: _softmax(x),
    "Flatten": lambda c, w, x: x.reshape(len(x), -1),
    "Concatenate": lambda c, w, parts: np.concatenate(parts, -1),
    "Average": lambda c, w, parts: np.mean(parts, 0),
    "Take": lambda c, w, x, places: np.take(x, places, c["axis"]),
    "Clip": lambda c, w, x: np.clip(x, c["x_min"], c["x_max"]),
    "Add": lambda c, w, x, y: x + y,
    "Multiply": lambda c, w, x, y: x * y,
    "Minimum": lambda c, w, x, y: np.minimum(x, y),
    "Square": lambda c, w, x: np.square(x),
    "Sqrt": lambda c, w, x: np.sqrt(x),
    "Rsqrt": lambda c, w, x: 1 / np.sqrt(x),
    "Cos": lambda c, w, x: np.cos(x),
    "Exp": lambda c, w, x: np.exp(x),
}


class NumpyNetwork:
    def __init__(self, config: Config, weights: dict[str, list[Array]]) -> None:
        self._first, *self._layers = config["layers"]
        self._weights = weights

    @classmethod
    def load(cls, model: bytes) -> "NumpyNetwork | None":
        import h5py  # here, so that a sweep does not load it at start-up

        with zipfile.ZipFile(io.BytesIO(model)) as archive:
            config = json.loads(archive.read("config.json"))["config"]
            is_ours = config.get("name") == "mlp"
            if not is_ours or any(each["class_name"] not in STEPS for each in config["layers"][1:]):
                return None
            with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
                groups = (layer["vars"] for layer in file["layers"].values())
                weights = {g.attrs["name"]: [g[str(n)][()] for n in range(len(g))] for g in groups}
        return cls(config, weights)

    def run(self, x: Array) -> Array:
        """Probabilities (examples, classes), or quantities (examples, 1)."""
        return in_chunks(self._run, x.reshape(len(x), -1))

    def _run(self, rows: Array) -> Array:
        values = {self._first["name"]: rows}

        def given(argument: Any) -> Any:
            if isinstance(argument, dict):
                return values[argument["config"]["keras_history"][0]]
            return list(map(given, argument)) if isinstance(argument, list) else argument

        for layer in self._layers:
            name, step = layer["name"], STEPS[layer["class_name"]]
            arguments = given(layer["inbound_nodes"][0]["args"])
            values[name] = step(layer["config"], self._weights.get(name, []), *arguments)
        return values[name]
