"""Running model.keras, and the model behind `mlflow.pyfunc.load_model`."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .predictor import Predictor

ROWS_AT_A_TIME = 4096


def load_network(path: str | Path) -> Any:
    import keras

    return keras.saving.load_model(path, compile=False)


def run_network(network: Any, x: Any) -> Any:
    """Probabilities (examples, classes), or quantities (examples, 1)."""
    import keras

    rows = x.reshape(len(x), *network.input_shape[1:])
    starts = range(0, len(rows), ROWS_AT_A_TIME)
    chunks = (rows[start : start + ROWS_AT_A_TIME].astype(np.float32) for start in starts)
    return np.concatenate([keras.ops.convert_to_numpy(network(chunk)) for chunk in chunks])


def answers(predictor: Predictor, predictions: Any) -> dict[str, Any]:
    """The columns that users get, from what the network gave."""
    if predictor.task == "regression":
        return {"prediction": predictions[:, 0]}
    labels = np.array(predictor.classes, object)[predictions.argmax(1)]
    names = (f"p_{name}" for name in predictor.classes)
    return {"label": labels, **dict(zip(names, predictions.T, strict=True))}


class Served:
    def __init__(self, folder: Path) -> None:
        self.predictor = msgspec.json.decode((folder / "inputs.json").read_bytes(), type=Predictor)
        self.network = load_network(folder / "model.keras")

    def predict(self, model_input: Any, params: Any = None) -> Any:
        import pandas as pd

        from .cells import Table
        from .encoding import encode

        predictor = self.predictor
        if predictor.columns and predictor.is_table:
            table = Table.from_frame(model_input, "the input")
            table.decimal = predictor.decimal
            model_input = encode(table, predictor.columns)
        predictions = run_network(self.network, np.asarray(model_input))
        if predictor.task == "classification":
            return predictions
        return pd.DataFrame(answers(predictor, predictions))


def _load_pyfunc(path: str) -> Served:
    return Served(Path(path))
