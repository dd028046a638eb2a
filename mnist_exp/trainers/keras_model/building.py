"""Call a user's builder, and learn what its model gives and wants."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from mnist_exp.arrays import Array, Tensor
from mnist_exp.portable import own_code
from mnist_exp.spec.params import Config, as_plain
from mnist_exp.trainers.faults import Misuse
from mnist_exp.trainers.keras_model.blueprint import Blueprint, WatchedParams

TINY = 1e-30  # keeps the logarithm of a probability finite


@dataclass(frozen=True)
class Ending:
    """What a model's outputs are."""

    is_probability: bool
    is_single: bool  # one output for two classes: that of the second

    def raw(self, outputs: Tensor) -> Tensor:
        """Logits (batch, classes), or quantities (batch, 1)."""
        outputs = ops.cast(outputs, "float32")
        outputs = ops.expand_dims(outputs, 1) if len(outputs.shape) == 1 else outputs
        if self.is_single:
            first = 1 - outputs if self.is_probability else ops.zeros_like(outputs)
            outputs = ops.concatenate([first, outputs], 1)
        return ops.log(ops.maximum(outputs, TINY)) if self.is_probability else outputs

    def like_outputs(self, probabilities: Array) -> Array:
        """What the model would give for these."""
        values = probabilities if self.is_probability else np.log(np.maximum(probabilities, TINY))
        if self.is_single:
            return values[:, 1:] if self.is_probability else values[:, 1:] - values[:, :1]
        return values


class Built:
    def __init__(self, blueprint: Blueprint, config: Config, seed: int) -> None:
        self.blueprint, self.task = blueprint, blueprint.task
        build, params = own_code.load(blueprint.code), WatchedParams(as_plain(config))
        keras.utils.set_random_seed(seed)
        self.model = build(params, blueprint.shape, self.task.outputs)
        self.read = {name: config.get(name) for name in sorted(params.read)}
        if not isinstance(self.model, keras.Model):
            raise Misuse(f"it returned a {type(self.model).__name__}. Return a keras.Model")
        self.is_compiled = bool(self.model.compiled and self.model.optimizer)
        # Not as many rows as outputs, so that a wrong shape cannot pass by broadcasting.
        rows = 5 if self.task.outputs == 3 else 3
        self.sample = np.random.default_rng(0).random((rows, *blueprint.shape), np.float32)
        self.sample_outputs = self.outputs_for_sample()
        self.ending = self._ending()

    def outputs_for_sample(self) -> Array:
        outputs = self.model(self.sample, training=False)
        if not ops.is_tensor(outputs):
            raise Misuse("its model has several outputs. Give it one")
        return ops.convert_to_numpy(ops.cast(outputs, "float32"))

    @property
    def last_activation(self) -> str:
        layer = self.model
        while getattr(layer, "layers", None):
            layer = layer.layers[-1]
        if isinstance(layer, keras.layers.ReLU):
            return "relu"
        return getattr(getattr(layer, "activation", None), "__name__", "linear")

    @property
    def products(self) -> int:
        """About how many multiplications one example takes."""
        return max(_products(self.model), self.model.count_params())

    @cached_property
    def wants_indices(self) -> bool:
        """Whether a compiled model's loss takes class indices, and not one-hot rows."""
        if not self.is_compiled or self.task.name == "regression":
            return False
        if self.ending.is_single:
            return True
        one_hot = np.eye(self.task.outputs, dtype=np.float32)[[0] * len(self.sample)]
        try:
            self.model.compute_loss(self.sample, ops.array(one_hot), ops.array(self.sample_outputs))
        except Exception:  # each backend refuses a shape in its own way
            return True
        return False

    def labels(self, y: Array) -> Array:
        """Class indices or quantities, as a compiled model's loss and metrics take them."""
        if self.task.name == "regression" or self.ending.is_single:
            return y.astype(np.float32).reshape(-1, *self.sample_outputs.shape[1:])
        if self.wants_indices:
            return y.astype(np.int32)
        return np.eye(self.task.outputs, dtype=np.float32)[y]

    def _ending(self) -> Ending:
        found, wanted = self.sample_outputs, self.task.outputs
        shape = found.shape[1:] or (1,)
        if wanted == 2 and shape == (1,):
            return Ending(self.last_activation == "sigmoid", is_single=True)
        if shape != (wanted,):
            raise Misuse(
                f"its model gives shape {shape} for an example, and the data needs ({wanted},). "
                "End it in keras.layers.Dense(outputs)"
            )
        adds_up = wanted > 1 and (found >= 0).all() and np.allclose(found.sum(1), 1, atol=1e-2)
        return Ending(bool(adds_up), is_single=False)


def _products(layer: Any) -> int:
    """Each weight counts once for each place where it is applied."""
    if getattr(layer, "layers", None):
        return sum(map(_products, layer.layers))
    try:
        shapes = layer.input.shape, layer.output.shape
    except (AttributeError, ValueError):  # it has several, or is part of a subclassed model
        return 0
    is_recurrent = isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional)
    places = shapes[0 if is_recurrent else 1][1:-1]
    return layer.count_params() * math.prod(size or 1 for size in places)
