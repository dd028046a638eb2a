"""Loading a model.keras that needs its maker's code. The code travels inside the file."""

import sys
import zipfile
from pathlib import Path
from typing import Any

import msgspec

from .own_code import Code, load

MEMBER = "own_code.json"  # of the archive; Keras passes over it


def add_code(path: Path, code: Code) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(MEMBER, msgspec.json.encode(code))


def custom_objects(path: str | Path) -> dict[str, Any]:
    """Empty for a model of stock layers. For any other, this runs the code."""
    with zipfile.ZipFile(path) as archive:
        if MEMBER not in archive.namelist():
            return {}
        code = msgspec.json.decode(archive.read(MEMBER), type=Code)
    found = {"Rebuilt": rebuilt_layer(code)}
    for module in (sys.modules.get(each.name) for each in code.modules):
        names = vars(module) if module else {}
        found |= {name: value for name, value in names.items() if callable(value)}
    return found


def rebuilt_layer(code: Code) -> Any:
    """For a model that Keras cannot describe, such as one with a lambda: it is built anew."""
    import keras

    build = load(code)

    class Rebuilt(keras.Layer):  # type: ignore[misc]
        def __init__(self, arguments: str, seed: int, **options: Any) -> None:
            super().__init__(**options)
            self.arguments, self.seed = arguments, seed
            params, shape, outputs = msgspec.json.decode(arguments)
            keras.utils.set_random_seed(seed)
            self.model = build(params, tuple(shape), outputs)
            self.output_width = self.model(keras.ops.zeros((2, *shape))).shape[1:]
            self.built = True

        def call(self, x: Any, training: bool = False) -> Any:
            return self.model(x, training=False)

        def compute_output_shape(self, shape: Any) -> Any:
            return shape[0], *self.output_width

        def get_config(self) -> dict[str, Any]:
            return super().get_config() | {"arguments": self.arguments, "seed": self.seed}

    return Rebuilt
