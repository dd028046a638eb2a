"""A result's predictor as an MLflow model, which runs where this package is not installed."""

import hashlib
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np
from mlflow import pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType
from mlflow.utils.requirements_utils import warn_dependency_requirement_mismatches

from mnist_exp import machine, portable
from mnist_exp.portable.predictor import Column, NumberColumn, Predictor
from mnist_exp.store.folders import MODEL


def warm_up() -> None:
    """What the first `save` spends most of its time on: MLflow lists all installed packages."""
    warn_dependency_requirement_mismatches(["mlflow"])


def save(scratch: Path, predictor: Predictor, model: bytes) -> Path:
    source = Path(portable.__file__).parent
    data, code = scratch / "network", scratch / _code_name(source)
    data.mkdir()
    (data / MODEL).write_bytes(model)
    (data / "inputs.json").write_bytes(predictor.to_json())
    shutil.copytree(source, code, ignore=shutil.ignore_patterns("__pyc*"))
    libraries = ("keras", "mlflow", "pandas", "msgspec")
    requirements = [f"{name}=={version(name)}" for name in libraries]
    # By the name that every platform has, whichever build is installed here.
    requirements.append(f"tensorflow=={version(machine.tensorflow_package())}")
    pyfunc.save_model(
        str(scratch / "model"),
        loader_module=f"{code.name}.serving",
        data_path=str(data),
        code_paths=[str(code)],
        signature=_signature(predictor),
        pip_requirements=requirements,
        metadata={"task": predictor.task, "classes": predictor.classes},
    )
    return scratch / "model"


def _code_name(source: Path) -> str:
    """Never ours, and its own for each version of the code, so that models load side by side."""
    code = b"".join(path.read_bytes() for path in sorted(source.glob("*.py")))
    return f"mnist_exp_model_{hashlib.sha256(code).hexdigest()[:8]}"


def _signature(predictor: Predictor) -> ModelSignature:
    accepted = Schema([TensorSpec(np.dtype(np.float32), (-1, predictor.size))])
    if predictor.columns and predictor.is_table:
        # A typed column would refuse whole numbers for a double, and the model reads text as well.
        kinds = ("string" if _must_stay_text(each) else AnyType() for each in predictor.columns)
        accepted = Schema(
            [ColSpec(k, c.name) for k, c in zip(kinds, predictor.columns, strict=True)]
        )
    given = [ColSpec("double", "prediction")]
    if predictor.task == "classification":
        given = [
            ColSpec("string", "label"),
            *(ColSpec("float", f"p_{n}") for n in predictor.classes),
        ]
    return ModelSignature(
        accepted, Schema(list(given)), ParamSchema([ParamSpec("force", "boolean", False)])
    )


def _must_stay_text(column: Column) -> bool:
    """Whether MLflow, which reads an untyped CSV cell as a number if it can, would misread it."""
    if isinstance(column, NumberColumn):
        return column.decimal == "comma" and column.is_grouped  # 9.055 is 9055
    numbers = [float(value) for value in column.values if re.fullmatch(r"-?\d+\.?\d*", value)]
    return len(set(numbers)) < len(numbers)  # 01 is not 1
