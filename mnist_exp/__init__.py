"""Sweep a TensorFlow MLP with Optuna, log every trial to MLflow, and export the winner."""

from typing import TYPE_CHECKING, Any

from mnist_exp.errors import Error, InputError, TrackingError

if TYPE_CHECKING:
    from mnist_exp.api import (
        ExportResult,
        Model,
        SweepResult,
        TrainResult,
        export,
        load,
        sweep,
        train,
    )

__all__ = [
    "Error",
    "ExportResult",
    "InputError",
    "Model",
    "SweepResult",
    "TrackingError",
    "TrainResult",
    "export",
    "load",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line and the workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mnist_exp import api

    return getattr(api, name)
