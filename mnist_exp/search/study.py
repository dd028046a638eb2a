"""Runs as Optuna sees them: in memory, and as a database file."""

import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from mnist_exp.spec.params import show
from mnist_exp.spec.ranges import Choices, Range
from mnist_exp.spec.space import Axis, Space
from mnist_exp.spec.sweep import Goal
from mnist_exp.store.history import History
from mnist_exp.store.records import Run

DEEPEST_RUNG = 20
FINE_ENOUGH = 16
# TPE learns nothing from a failed trial, and ranks a pruned one with no reports last.
STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.PRUNED,
}


@contextmanager
def quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def scalar(value: Any) -> Any:
    """Optuna's choices must be scalars."""
    return show(value) if isinstance(value, tuple) else value


def distribution(leaf: Choices | Range, for_drawing: bool = False) -> BaseDistribution:
    if isinstance(leaf, Choices):
        return CategoricalDistribution([scalar(choice) for choice in leaf.choices])
    if for_drawing and leaf.whole and not leaf.step and leaf.count() > FINE_ENOUGH:
        # Drawn as a real number and rounded: TPE takes three times as long over integers.
        return FloatDistribution(leaf.low - 0.5, leaf.high + 0.5, leaf.log)
    if leaf.whole:
        return IntDistribution(int(leaf.low), int(leaf.high), leaf.log, int(leaf.step or 1))
    return FloatDistribution(leaf.low, leaf.high, leaf.log, leaf.step)


def suggest(trial: optuna.Trial, axis: Axis) -> Any:
    leaf = axis.leaf
    if isinstance(leaf, Choices):
        choices = {scalar(choice): choice for choice in leaf.choices}
        return choices[trial.suggest_categorical(axis.name, list(choices))]
    shape: Any = distribution(leaf, for_drawing=True)
    ask = trial.suggest_int if isinstance(shape, IntDistribution) else trial.suggest_float
    return leaf.nearest(ask(axis.name, shape.low, shape.high, step=shape.step, log=shape.log))


def frozen_trial(run: Run, space: Space, for_drawing: bool = False) -> FrozenTrial:
    place = space.locate(run.config)
    state = TrialState.FAIL if place is None else STATES.get(run.state, TrialState.FAIL)
    if for_drawing and place is not None and run.is_unsound:
        state = TrialState.PRUNED
    if for_drawing and state == TrialState.PRUNED and run.score is not None:
        state = TrialState.COMPLETE  # TPE would rank it below every complete trial, even a poor one
    trial = optuna.trial.create_trial(
        state=state,
        value=run.score if state == TrialState.COMPLETE else None,
        params={axis.name: scalar(value) for axis, value in (place or {}).items()},
        distributions={axis.name: distribution(axis.leaf, for_drawing) for axis in place or {}},
        intermediate_values={
            DEEPEST_RUNG - level: score
            for level, score in run.rungs.items()
            if run.score is not None
        },
        user_attrs={"state": run.state, "seed": run.seed, "fits": place is not None},
    )
    trial.datetime_start = datetime.fromtimestamp(run.started)
    trial.datetime_complete = datetime.fromtimestamp(run.ended or run.started)
    return trial


def new_study(trials: Sequence[FrozenTrial], goal: Goal, **options: Any) -> optuna.Study:
    with quietly():
        study = optuna.create_study(direction=goal, **options)
        study.add_trials(trials)
    return study


def whole_study(history: History, storage: Any = None) -> optuna.Study:
    """Every trial under its own number. Those that no longer fit the file show as failed."""
    space = history.space()
    trials = [frozen_trial(run, space) for run in history.all_trials()]
    return new_study(trials, history.sweep.goal, study_name=history.sweep.name, storage=storage)


def database(history: History) -> bytes:
    """The study as an SQLite file, built in memory, where Optuna's many commits cost little."""
    with closing(sqlite3.connect(":memory:")) as connection, quietly():
        engine = {"creator": lambda: connection}
        storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs=engine)
        whole_study(history, storage)
        content = connection.serialize()
        storage.remove_session()
        storage.engine.dispose()
        return content
