"""Worker jobs that write and run model.keras, whichever trainer made the model."""

import tempfile
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

from mnist_exp.arrays import Array
from mnist_exp.errors import InputError
from mnist_exp.portable import serving


def as_file(network: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.keras"
        network.save(path)
        return path.read_bytes()


def averaged(first: Any, heads: list[Any], name: str) -> Any:
    """The Keras model whose prediction is the mean of each fold's."""
    import keras

    mean = keras.layers.Average(dtype=heads[0].dtype)(heads) if len(heads) > 1 else heads[0]
    return keras.Model(first, mean, name=name)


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
        except ImportError as error:
            raise InputError(
                f"The model's own code cannot load ({error}). Install what it imports."
            ) from None
        except (ValueError, OSError, zipfile.BadZipFile) as error:
            raise InputError(f"model.keras is damaged ({error}). Export the model again.") from None
