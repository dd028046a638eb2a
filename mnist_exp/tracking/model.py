"""A result's predictor as an MLflow model, which runs where this package is not installed."""

import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mnist_exp import machine, portable
from mnist_exp.portable.predictor import Predictor
from mnist_exp.store.folders import MODEL


def save(scratch: Path, predictor: Predictor, model: bytes) -> Path:
    from mlflow import pyfunc

    source = Path(portable.__file__).parent
    data, code = scratch / "network", scratch / _code_name(source)
    data.mkdir()
    (data / MODEL).write_bytes(model)
    (data / "inputs.json").write_bytes(predictor.to_json())
    shutil.copytree(source, code, ignore=shutil.ignore_patterns("__pyc*"))
    libraries = (machine.tensorflow_package(), "keras", "mlflow", "pandas", "msgspec")
    pyfunc.save_model(
        str(scratch / "model"),
        loader_module=f"{code.name}.serving",
        data_path=str(data),
        code_paths=[str(code)],
        signature=_signature(predictor),
        pip_requirements=[f"{name}=={version(name)}" for name in libraries],
        metadata={"task": predictor.task, "classes": predictor.classes},
    )
    return scratch / "model"


def _code_name(source: Path) -> str:
    """Never ours, and its own for each version of the code, so that models load side by side."""
    code = b"".join(path.read_bytes() for path in sorted(source.glob("*.py")))
    return f"mnist_exp_model_{hashlib.sha256(code).hexdigest()[:8]}"


def _signature(predictor: Predictor) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema, TensorSpec
    from mlflow.types.schema import AnyType

    def rows_of(size: int) -> Schema:
        return Schema([TensorSpec(np.dtype(np.float32), (-1, size))])

    # A typed column would refuse whole numbers for a double, and the model reads text as well.
    columns = [ColSpec(AnyType(), column.name) for column in predictor.columns or ()]
    accepted = Schema(list(columns)) if predictor.is_table else rows_of(predictor.size)
    if predictor.task == "regression":
        return ModelSignature(accepted, Schema([ColSpec("double", "prediction")]))
    return ModelSignature(accepted, rows_of(len(predictor.classes)))
