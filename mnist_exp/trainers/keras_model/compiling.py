"""A built model made ready to train. It is kept for later runs, since tracing takes long."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from mnist_exp.arrays import Array, Tensor
from mnist_exp.portable.predictor import TargetScale
from mnist_exp.spec.params import Config
from mnist_exp.trainers.keras_model.building import Built
from mnist_exp.trainers.keras_model.data import KerasData
from mnist_exp.trainers.keras_model.loops import BatchLoop

KEPT = 6
TRACED_PARAMS = ("optimizer", "momentum", "weight_decay", "loss", "scaling", "target_scaling")


class Compiled:
    def __init__(self, built: Built, config: Config, data: KerasData, uses_gpu: bool) -> None:
        self.built, self.key = built, _key(built, config, data)
        self.model = model = built.model
        if not built.is_compiled:
            model.compile(_optimizer(config), _loss(built, config["loss"]))
        elif built.task.name == "regression":
            _show_loss_own_units(model, data.target_scale(config))
        model.optimizer.build(model.trainable_variables)
        self._first_slots = [ops.convert_to_numpy(v) for v in model.optimizer.variables]
        self.variables = [*_variables(model), *model.optimizer.variables]
        self._held: list[Array | None] = [None] * len(self.variables)
        self.loop = _loop_for(model, uses_gpu)(built, data.scaler(config["scaling"]))

    def first_arrays(self, fresh: Built) -> list[Array]:
        """For `variables`, from a model that was just built."""
        return [*map(ops.convert_to_numpy, _variables(fresh.model)), *self._first_slots]

    def assign(self, arrays: Sequence[Array]) -> None:
        for index, array in enumerate(arrays):
            if self._held[index] is not array:
                self.variables[index].assign(array)
                self._held[index] = array

    def changed(self) -> list[Array]:
        arrays = [np.asarray(ops.convert_to_numpy(variable)) for variable in self.variables]
        self._held = list(arrays)
        return arrays

    def can_stand_in_for(self, fresh: Built, config: Config, data: KerasData) -> bool:
        """The same params made it, and nothing but its variables depends on the seed."""
        if self.key != _key(fresh, config, data):
            return False
        ours, theirs = _variables(self.model), _variables(fresh.model)
        if [each.shape for each in ours] != [each.shape for each in theirs]:
            return False
        self._held = [None] * len(self.variables)  # a run that failed may have left anything
        self.assign(self.first_arrays(fresh))
        return np.array_equal(self.built.outputs_for_sample(), fresh.sample_outputs)


_kept: deque[Compiled] = deque(maxlen=KEPT)


def compiled(fresh: Built, config: Config, data: KerasData, uses_gpu: bool) -> Compiled:
    found = next((each for each in _kept if each.can_stand_in_for(fresh, config, data)), None)
    if found:
        _kept.remove(found)
    _kept.appendleft(found or Compiled(fresh, config, data, uses_gpu))
    if uses_gpu:  # its memory is scarce
        return _kept.popleft()
    return _kept[0]


def _loop_for(model: Any, uses_gpu: bool) -> type[BatchLoop]:
    if keras.backend.backend() != "tensorflow" or uses_gpu or model.run_eagerly:
        return BatchLoop
    from mnist_exp.trainers.keras_model.graph_loop import GraphLoop

    return GraphLoop


def _key(built: Built, config: Config, data: KerasData) -> tuple[Any, ...]:
    return data.uid, repr(built.read), [config.get(name) for name in TRACED_PARAMS]


def _variables(model: Any) -> list[Any]:
    """Its weights, and then the states of its random layers."""
    known = {id(each) for each in (*model.weights, *model.metrics_variables)}
    return [*model.weights, *(each for each in model.variables if id(each) not in known)]


def _optimizer(config: Config) -> Any:
    kinds, name = keras.optimizers, config["optimizer"]
    options = {"weight_decay": config["weight_decay"] or None}
    if name in ("sgd", "momentum"):
        return kinds.SGD(momentum=config.get("momentum", 0.0), **options)
    return {"adam": kinds.Adam, "adagrad": kinds.Adagrad, "rmsprop": kinds.RMSprop}[name](**options)


def _loss(built: Built, name: str) -> Any:
    """As the dense network's of that name. Distances are from probabilities, if it gives those."""
    ending, losses = built.ending, keras.losses

    def loss(targets: Tensor, outputs: Tensor) -> Tensor:
        raw = ending.raw(outputs)
        if name == "cross_entropy":
            return ops.categorical_crossentropy(targets, raw, from_logits=True)
        found = ops.exp(raw) if ending.is_probability else raw
        if name == "quadratic":
            found = found if ending.is_probability else ops.sigmoid(found)
            return 0.5 * ops.sum(ops.square(found - targets), -1)
        by_name = {"mse": losses.mean_squared_error, "mae": losses.mean_absolute_error}
        return by_name.get(name, losses.huber)(targets, found)

    return loss


def _show_loss_own_units(model: Any, scale: TargetScale) -> None:
    """The network learns a scaled target, while its own loss sees the label as it is."""
    compute_loss = model.compute_loss

    def in_own_units(
        x: Any = None, y: Any = None, y_pred: Any = None, *args: Any, **options: Any
    ) -> Any:
        predictions = ops.cast(y_pred, "float32") * scale.deviation + scale.mean
        return compute_loss(x, y, predictions, *args, **options)

    model.compute_loss = in_own_units
