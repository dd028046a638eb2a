"""The model behind `mlflow.pyfunc.load_model`: raw inputs in, probabilities out."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROWS_AT_A_TIME = 4096


def load_network(path: str) -> Callable[[Any], Any]:
    import keras

    network = keras.saving.load_model(path, compile=False)

    def probabilities(x: Any) -> Any:
        chunks = (x[start : start + ROWS_AT_A_TIME] for start in range(0, len(x), ROWS_AT_A_TIME))
        outputs = [network(chunk.astype(np.float32)) for chunk in chunks]
        return np.concatenate([keras.ops.convert_to_numpy(output) for output in outputs])

    return probabilities


class Served:
    def __init__(self, folder: Path) -> None:
        self.inputs = json.loads((folder / "inputs.json").read_text(encoding="utf-8"))
        self.network = load_network(str(folder / "model.keras"))

    def predict(self, model_input: Any, params: Any = None) -> Any:
        if self.inputs["columns"] and not self.inputs["image"]:
            from .cells import Table
            from .encoding import encode

            model_input = encode(Table.from_frame(model_input, "the input"), self.inputs["columns"])
        return self.network(np.asarray(model_input))


def _load_pyfunc(path: str) -> Served:
    return Served(Path(path))
