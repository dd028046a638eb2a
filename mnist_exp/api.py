"""The Python API. Errors are `mnist_exp.Error`; TensorFlow and MLflow stay in child processes."""

import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnist_exp.commands import other_trial, sweeping, training
from mnist_exp.commands.predicting import ExportedModel
from mnist_exp.commands.reading import Sweeps
from mnist_exp.commands.request import Request
from mnist_exp.commands.training import SeedResult, TrainSummary
from mnist_exp.data.arrays import Arrays
from mnist_exp.exports.tables import trial_rows
from mnist_exp.progress import Progress
from mnist_exp.spec import document
from mnist_exp.spec.loader import Source
from mnist_exp.store.history import History
from mnist_exp.store.summary import Best, Summary

if TYPE_CHECKING:
    import optuna
    import pandas as pd
    from distributed import Client

PathLike = str | os.PathLike[str]
Function = Callable[..., Any] | str  # or as a sweep file names one


@dataclass(frozen=True)
class _Result:
    _history: History = field(repr=False)

    @property
    def name(self) -> str:
        return self._history.sweep.name

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """A row per trial, with the columns of trials.csv."""
        import pandas as pd

        columns, rows = trial_rows(self._history)
        return pd.DataFrame(rows, columns=columns)


@dataclass(frozen=True)
class SweepResult(_Result):
    summary: Summary  # what `sweep --json` prints

    @property
    def best(self) -> Best:
        assert self.summary.best is not None  # with no best trial, there is an error instead
        return self.summary.best

    @cached_property
    def study(self) -> "optuna.Study":
        from mnist_exp.search.study import whole_study

        return whole_study(self._history)


@dataclass(frozen=True)
class ExportResult(SweepResult):
    config: str  # the text of best.yaml
    files: list[Path]


@dataclass(frozen=True)
class TrainResult(_Result):
    summary: TrainSummary  # what `train --json` prints

    @property
    def score(self) -> float | None:
        return self.summary.score

    @property
    def test_score(self) -> float | None:
        return self.summary.test_score

    @property
    def val_accuracy(self) -> float | None:
        return self.summary.val_accuracy

    @property
    def test_accuracy(self) -> float | None:
        return self.summary.test_accuracy

    @property
    def runs(self) -> list[SeedResult]:
        return self.summary.runs


class Model:
    """An exported model. Any child process that it needs ends with this object."""

    def __init__(self, folder: PathLike) -> None:
        self._exported = ExportedModel(Path(folder).expanduser())
        weakref.finalize(self, self._exported.close)

    def predict(self, x: Any, *, force: bool = False) -> "pd.DataFrame":
        """The columns of the `predict` command, for a frame, an array, or one or more paths."""
        import pandas as pd

        index = x.index if isinstance(x, pd.DataFrame) else None
        predictions = self._exported.predict(x, force)
        for note in predictions.notes:
            Progress().note(note)
        return pd.DataFrame(predictions.columns, index)


def load(folder: PathLike) -> Model:
    """The model in a folder from `export`."""
    return Model(folder)


def _overrides(
    given: Mapping[str, Any] | None, label: str | None, **named: Any
) -> dict[str, document.Node]:
    named["data.label"] = label
    values = {**(given or {}), **{key: value for key, value in named.items() if value is not None}}
    return {key: document.from_python(value, "the call", key) for key, value in values.items()}


def sweep(
    file: Source | None = None,
    *,
    model: Function | None = None,
    objective: Function | None = None,
    accept_code_change: bool = False,
    data: PathLike | Arrays | None = None,
    label: str | None = None,
    name: str | None = None,
    trials: int | None = None,
    timeout: float | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: "str | Client | None" = None,
    store: PathLike | None = None,
    tracking_uri: str | None = None,
    quiet: bool = False,
) -> SweepResult:
    """Run a sweep, or continue the one of that name.

    `file` is a path, a bundled name, or a mapping with a sweep file's keys. With none, the sweep is
    sized to the data.

    `data` is a name, a path, `(x, y)` or `((x_train, y_train), (x_test, y_test))`. `x` may be a
    pandas frame. So may `data` itself, with the `label` among its columns.

    `overrides` maps dotted keys to values, as `--set` does. `model` or `objective` is your own
    function, in place of the file's.
    """
    changes = _overrides(overrides, label, name=name, trials=trials, timeout=timeout)
    options = {"store": store, "tracking_uri": tracking_uri, "workers": workers}
    request = Request.of(
        file,
        data,
        changes,
        model,
        objective,
        scheduler=scheduler,
        accept_code_change=accept_code_change,
        **options,
    )
    swept = sweeping.run(request, Progress(quiet))
    sweeping.raise_any_failure(swept)
    return SweepResult(swept.history, swept.summary)


def train(
    file: Source,
    *,
    model: Function | None = None,
    objective: Function | None = None,
    data: PathLike | Arrays | None = None,
    label: str | None = None,
    name: str | None = None,
    seeds: int = 1,
    test: bool = True,
    output: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: "str | Client | None" = None,
    store: PathLike | None = None,
    tracking_uri: str | None = None,
    quiet: bool = False,
) -> TrainResult:
    """Train one config on `seeds` seeds. `output` is a folder for the first seed's model."""
    options = {"store": store, "tracking_uri": tracking_uri, "workers": workers}
    request = Request.of(
        file,
        data,
        _overrides(overrides, label, name=name),
        model,
        objective,
        scheduler=scheduler,
        **options,
    )
    folder = Path(output).expanduser() if output else None
    trained = training.run(request, seeds, test, folder, Progress(quiet))
    training.raise_any_failure(trained)
    return TrainResult(trained.history, trained.summary)


def export(
    name: str,
    output: PathLike | None = None,
    *,
    trial: int | None = None,
    smallest: bool = False,
    data: Arrays | None = None,
    store: PathLike | None = None,
    tracking_uri: str | None = None,
) -> ExportResult:
    """A sweep's best config; with `output`, also its model, report and tables in that folder.

    `trial` or `smallest` chooses another, which is trained again: on `data`, if the sweep was.
    """
    folder = Path(output).expanduser() if output else None
    if trial is None and not smallest:
        found = Sweeps(store, tracking_uri).export(name, folder, Progress().note)
    else:
        found = other_trial.export(name, trial, folder, Progress(), store, tracking_uri, data)
    return ExportResult(found.history, found.summary, found.config, found.files)
