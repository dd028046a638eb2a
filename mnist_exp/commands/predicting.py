"""Predict new examples with an exported model."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data import unlabelled
from mnist_exp.exports import opening, tables
from mnist_exp.portable import serving
from mnist_exp.spec.sweep import DENSE
from mnist_exp.text import spreadsheet_safe
from mnist_exp.trainers import exporting
from mnist_exp.trainers.catalogue import environment
from mnist_exp.trainers.numpy_network import NumpyNetwork
from mnist_exp.workers.local import LocalWorkers

DIGITS = {"float32": 6, "float64": 12}  # that are shown


@dataclass(frozen=True)
class Predictions:
    columns: dict[str, Array | list[Any]]
    notes: list[str]

    def records(self) -> list[dict[str, Any]]:
        rows = zip(*map(_rounded, self.columns.values()), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def write_csv(self, file: TextIO) -> None:
        tables.write_csv(file, [list(self.columns)])
        rows = zip(*map(_as_cells, self.columns.values()), strict=True)
        tables.write_safe_cells(file, rows)


def _digits(values: Array | list[Any]) -> int | None:
    return None if isinstance(values, list) else DIGITS.get(values.dtype.name)


def _rounded(values: Array | list[Any]) -> Iterator[Any]:
    if (digits := _digits(values)) is None:
        return iter(values)
    form = f"%.{digits}g"
    return (None if math.isnan(v) else float(form % v) for v in np.asarray(values).tolist())


def _as_cells(values: Array | list[Any]) -> Iterator[Any]:
    """Our own numbers are no formulas, and are far too many to check."""
    if _digits(values):
        return _rounded(values)
    return (None if cell is None else spreadsheet_safe(str(cell)) for cell in values)


class ExportedModel:
    """Where it needs Keras, that runs in a child process, which lasts until `close`."""

    def __init__(self, folder: Path) -> None:
        self.predictor, self._model = opening.read(folder)
        self._network = NumpyNetwork.load(self._model)
        self._workers = None if self._network else LocalWorkers(1, environment(DENSE))

    def predict(self, x: Any, force: bool = False) -> Predictions:
        """`x` is a frame, an array, a path, or a list of paths."""
        read: Callable[[Any, bool], unlabelled.Batch] = partial(unlabelled.from_python, x)
        paths = x if isinstance(x, list | tuple) and x else [x]
        if all(isinstance(path, str | os.PathLike) for path in paths):
            read = partial(unlabelled.read, [Path(path).expanduser() for path in paths])
        batch = read(self.predictor, force)
        answers = serving.answers(self.predictor, self.outputs(batch.x))
        if batch.errors:
            for values in answers.values():
                values[list(batch.errors)] = None
            answers["error"] = [batch.errors.get(row) for row in range(len(batch.x))]
        if batch.id_name is None or batch.ids is None:
            return Predictions(answers, batch.notes)
        name = f"{batch.id_name}_" if batch.id_name in answers else batch.id_name
        return Predictions({name: batch.ids, **answers}, batch.notes)

    def outputs(self, x: Array) -> Array:
        if self._network:
            return self._network.run(x)
        assert self._workers is not None
        return self._workers.submit(exporting.keras_predictions, self._model, x).result()

    def close(self) -> None:
        if self._workers:
            self._workers.close()
