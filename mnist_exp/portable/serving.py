"""Running model.keras, and the model behind `mlflow.pyfunc.load_model`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from . import CellError
from .own_layers import custom_objects
from .predictor import Decision, Predictor

ROWS_AT_A_TIME = 1024


def load_network(path: str | Path) -> Any:
    import keras

    return keras.saving.load_model(path, custom_objects(path), compile=False)


def run_network(network: Any, x: Any) -> Any:
    """Probabilities (examples, classes), or quantities (examples, 1)."""
    import keras

    def run(rows: Any) -> Any:
        # Unless told, an augmentation layer takes itself to be in training.
        return keras.ops.convert_to_numpy(network(rows, training=False))

    return in_chunks(run, x.reshape(len(x), *network.input_shape[1:]))


def in_chunks(run: Callable[[Any], Any], rows: Any) -> Any:
    """So that neither the rows as floats nor their activations are ever held whole."""
    starts = range(0, len(rows), ROWS_AT_A_TIME)
    return np.concatenate([run(rows[n : n + ROWS_AT_A_TIME].astype(np.float32)) for n in starts])


def decide(probabilities: Any, decision: Decision, positive: int | None) -> Any:
    """Each example's class index."""
    if decision.threshold is not None and positive is not None:
        return np.where(probabilities[:, positive] >= decision.threshold, positive, 1 - positive)
    if decision.shares:
        return (probabilities / np.array(decision.shares)).argmax(1)
    return probabilities.argmax(1)


def answers(predictor: Predictor, predictions: Any) -> dict[str, Any]:
    """The columns that users get, from what the network gave."""
    if predictor.task == "regression":
        return {"prediction": predictions[:, 0]}
    chosen = decide(predictions, predictor.decision, predictor.positive)
    labels = np.array(predictor.classes, object)[chosen]
    names = (f"p_{name}" for name in predictor.classes)
    return {"label": labels, **dict(zip(names, predictions.T, strict=True))}


class Served:
    def __init__(self, folder: Path) -> None:
        self.predictor = msgspec.json.decode((folder / "inputs.json").read_bytes(), type=Predictor)
        self.network = load_network(folder / "model.keras")

    def predict(self, model_input: Any, params: Any = None) -> Any:
        from mlflow.exceptions import MlflowException

        try:
            return self._predict(model_input, force=bool((params or {}).get("force")))
        except CellError as error:  # a server passes on the message of its own errors only
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _predict(self, model_input: Any, force: bool) -> Any:
        import pandas as pd

        from .cells import Table
        from .encoding import encode
        from .screening import screen

        predictor, x = self.predictor, model_input
        if predictor.columns and predictor.is_table:
            table = Table.from_frame(model_input, "the input")
            table.likely_decimal = predictor.decimal
            x = encode(table, predictor.columns)
            for note in screen(table, predictor, force):
                print(note, file=sys.stderr)
        predictions = run_network(self.network, np.asarray(x))
        return pd.DataFrame(answers(predictor, predictions), getattr(model_input, "index", None))


def _load_pyfunc(path: str) -> Served:
    return Served(Path(path))
