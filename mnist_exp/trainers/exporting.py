"""Worker jobs that write and run model.keras, whichever trainer made the model."""

import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

from mnist_exp.arrays import Array
from mnist_exp.errors import InputError
from mnist_exp.portable import serving
from mnist_exp.portable.predictor import Calibration, Inputs
from mnist_exp.spec.params import Config
from mnist_exp.trainers.catalogue import trainer_type


def keras_file(
    _: object, trainer: str, config: Config, saved: bytes, inputs: Inputs, calibration: Calibration
) -> bytes:
    network = trainer_type(trainer).keras_model(config, saved, inputs, calibration)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.keras"
        network.save(path)
        return path.read_bytes()


def keras_predictions(_: object, model: bytes, x: Array) -> Array:
    """From the very file that users get, by the code that serves it."""
    return serving.run_network(_load(model), x)


@lru_cache(maxsize=1)  # a model that was loaded from Python is asked again and again
def _load(model: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.keras"
        path.write_bytes(model)
        try:
            return serving.load_network(path)
        except (ValueError, OSError) as error:
            raise InputError(f"model.keras is damaged ({error}). Export the model again.") from None
