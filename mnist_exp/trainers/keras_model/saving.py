"""A user's model as model.keras, in the plainest form that loads again and predicts the same."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np

from mnist_exp.portable import own_layers, serving
from mnist_exp.portable.predictor import Calibration
from mnist_exp.spec.params import Config
from mnist_exp.trainers import exporting, faults
from mnist_exp.trainers.keras_model.blueprint import Blueprint
from mnist_exp.trainers.keras_model.building import Built
from mnist_exp.trainers.keras_model.data import KerasData
from mnist_exp.trainers.keras_model.learner import member_seed
from mnist_exp.trainers.keras_model.model import Model


def keras_file(
    blueprint: Blueprint, data: KerasData, config: Config, model: Model, calibration: Calibration
) -> bytes:
    """Of stock layers; else with the code of its own layers; else with its builder as a layer."""
    seeds = [member_seed(model.seed, member) for member in range(len(model.members))]
    builts = [Built(blueprint, config, seed) for seed in seeds]

    def assembled(member_of: Callable[[int], Any]) -> Any:
        first = keras.Input(data.x.shape[1:], name="inputs")
        x, heads = data.scaled(config["scaling"], first), []
        for index, weights in enumerate(model.members):
            member = member_of(index)
            member.name = f"member_{index + 1}"
            member.set_weights(weights)
            heads.append(
                data.task.head(builts[index].ending.raw(member(x, training=False)), calibration)
            )
        return exporting.averaged(first, heads, "model")

    def as_it_is(index: int) -> Any:
        builts[index].model.compiled = False  # its loss and optimizer are of no use to predict
        return builts[index].model

    def rebuilt(index: int) -> Any:
        arguments = msgspec.json.encode([config, blueprint.shape, data.task.outputs]).decode()
        return own_layers.rebuilt_layer(blueprint.code)(arguments, seeds[index])

    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder) / "model.keras", data.x[data.splits.validation[:8]]

        def written(member_of: Callable[[int], Any], has_code: bool) -> bytes:
            network = assembled(member_of)
            network.save(path)
            if has_code:
                own_layers.add_code(path, blueprint.code)
            with _as_in_a_new_process(has_code):
                found = serving.run_network(serving.load_network(path), rows)
            np.testing.assert_allclose(found, serving.run_network(network, rows), 1e-3, 1e-5)
            return path.read_bytes()

        for has_code in (False, True):
            try:
                return written(as_it_is, has_code)
            except faults.FAULTS:
                continue
        return written(rebuilt, has_code=True)


@contextmanager
def _as_in_a_new_process(has_code: bool) -> Iterator[None]:
    """There, only the code's import would register its layers."""
    registered = keras.saving.get_custom_objects()
    ours = {} if has_code else dict(registered)
    for name in ours:
        del registered[name]
    try:
        yield
    finally:
        registered.update(ours)
