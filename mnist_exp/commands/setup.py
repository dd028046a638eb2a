"""Read a request's data, and settle all that the file left to it."""

from dataclasses import dataclass, replace
from typing import Any

from mnist_exp.commands import own_code, starting
from mnist_exp.commands.request import Request
from mnist_exp.data.dataset import Dataset
from mnist_exp.data.prepare import Began, Prepared, prepare
from mnist_exp.data.splits import Splits
from mnist_exp.errors import InputError
from mnist_exp.exports import opening
from mnist_exp.spec import ranges
from mnist_exp.spec.params import Derived
from mnist_exp.spec.rules import Word
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import OBJECTIVE, DataSpec, Goal, Spec
from mnist_exp.store.folders import SPLITS, SweepFolder
from mnist_exp.store.records import Sweep
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.tasks.metrics import Metric
from mnist_exp.tasks.protocol import Task
from mnist_exp.text import plural
from mnist_exp.trainers import scaling
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.trainers.keras_model.trainer import KerasTrainer
from mnist_exp.trainers.protocol import Trainer

WORKERS_PER_GPU = 2  # one computes while the other builds or measures
# Where the file is silent on these, a continued sweep keeps what it began with.
SETTLED = (
    "label",
    "task",
    "split_seed",
    "group",
    "time",
    "copies",
    "positive",
    "transposed",
    "white",
)


@dataclass(frozen=True)
class Setup:
    spec: Spec  # with nothing left open
    data: Dataset | None  # None for an objective
    trainer: Trainer
    notes: list[str]
    warnings: list[str]
    columns: dict[str, str]  # how each column of a table was read
    goal: Goal
    most_workers: int | None = None


def set_up(
    request: Request,
    earlier: tuple[Sweep, SweepFolder] | None = None,
    in_worker: own_code.InWorker | None = None,
) -> Setup:
    """`in_worker` is needed where the request has code of the user's."""
    spec, sweep = request.spec, earlier[0] if earlier else None
    if spec.trainer == OBJECTIVE:
        assert in_worker is not None
        spec, objective, notes = own_code.objective(spec, in_worker)
        return Setup(spec, None, objective, notes, [], {}, objective.goal)
    if sweep and not sweep.data:
        raise InputError(f"`{spec.name}` is a sweep of an objective. Choose another --name.")
    if spec.metric and not spec.code:
        Word(tuple(METRICS)).read(spec.node("metric"))
    spec, prepared = _read_data(request, earlier)
    data, notes, warnings = prepared.dataset, prepared.notes, prepared.warnings
    if sweep and (sweep.task, sweep.trainer) != (data.inputs.task, spec.trainer):
        sweep = None  # it cannot go on, and the caller will say so

    name = spec.metric or (sweep.metric if sweep else None)
    metric, reason = data.task.default_metric(data.y[data.splits.learning])
    notes += [reason] if reason and not name else []
    model = None
    if spec.code:
        assert in_worker is not None
        space = spec.space.for_task(data.task.name, _defaults(spec, data, metric))
        model = own_code.OwnModel.look(replace(spec, space=space), data, in_worker)
        warnings += model.warnings()
    own_metric = model.metric(name) if model and name else None
    if name and not own_metric:
        metric = _metric(name, spec, data.task, model)
    name, goal = own_metric or (metric.name, metric.goal)

    defaults = _defaults(spec, data, metric) | (model.defaults() if model else {})
    space = spec.space.for_task(data.task.name, sweep.defaults if sweep else defaults)
    if not (model and model.findings.is_compiled):
        space = _with_the_tasks_losses(space, spec, data.task, notes)
    if spec.threshold and data.inputs.positive is None:
        raise spec.node("threshold").error("is for data with two classes. Remove it.")
    refit = data.inputs.time is not None if spec.refit is None else spec.refit
    if refit and spec.refit is None:
        notes.append("The winner is trained once more with the validation rows (`refit`).")
    spec = replace(spec, data=prepared.settings, space=space, refit=refit)
    spec = replace(spec, metric=name, goal=goal if own_metric else None)

    trainer: Trainer
    most_workers = None
    if model is None:
        trainer = DenseTrainer(spec, data)
    else:
        trainer = KerasTrainer(spec, data, model.blueprint, model.findings)
        if trainer.gpus:
            notes.append(f"Training on {plural(trainer.gpus, 'GPU')} (`device`).")
            most_workers = WORKERS_PER_GPU * trainer.gpus
    return Setup(spec, data, trainer, notes, warnings, prepared.columns, goal, most_workers)


def _read_data(
    request: Request, earlier: tuple[Sweep, SweepFolder] | None
) -> tuple[Spec, Prepared]:
    """With no file, the sweep too follows from the data."""
    spec = request.spec
    if request.without_file is not None and earlier:
        spec = request.with_file(earlier[0].file)
    settings, began = _as_it_began(spec.data, *earlier) if earlier else (spec.data, None)
    if spec.code and settings.folds is None:  # they cost far more than for the built-in network
        settings = replace(settings, folds=1)
    prepared = prepare(settings, request.arrays, began)
    if earlier:
        return spec, prepared
    if request.without_file is not None:
        suggestion = starting.suggest(settings, prepared)
        spec = request.with_file(suggestion.as_yaml())
        # Other settings mean other training rows, on which the columns are fitted.
        prepared = prepare(spec.data, request.arrays) if suggestion.data else prepared
        prepared.notes.append("The sweep is sized to the data. `init --data` writes it as a file.")
    return spec, _as_exported(spec, prepared, request.arrays) or prepared


def _defaults(spec: Spec, data: Dataset, metric: Metric) -> dict[str, Any]:
    """Of the params that the data decides."""
    found = data.task.defaults(data.y[data.splits.learning], metric, data.splits.folds)
    found["scaling"] = scaling.default(data.inputs)
    if spec.is_exported:  # a param that it lacks came later, and must change nothing
        return {n: v for n, v in found.items() if isinstance(spec.space.params[n].default, Derived)}
    return found


def _as_exported(spec: Spec, prepared: Prepared, arrays: Any) -> Prepared | None:
    """Where columns are read otherwise today, the export beside a best.yaml has the old way."""
    if not spec.is_exported or prepared.dataset.digest == spec.expect["data_hash"].value:
        return None
    try:
        again = prepare(spec.data, arrays, Began(opening.read(spec.folder)[0], None))
    except InputError:
        return None
    return again if again.dataset.digest == spec.expect["data_hash"].value else None


def _as_it_began(
    settings: DataSpec, sweep: Sweep, folder: SweepFolder
) -> tuple[DataSpec, Began | None]:
    assert sweep.data is not None
    stored, keys = sweep.data.source, list(SETTLED)
    if settings.validation is None and settings.folds is None:
        keys += ["validation", "folds"]
    elif settings.validation is not None and stored.get("folds") == 1:
        keys += ["folds"]
    elif settings.folds == 1:
        keys += ["validation"]
    if DataSpec(test=stored.get("test")).test_path is None:
        keys += ["test"]
    kept: dict[str, Any] = {key: stored.get(key) for key in keys if getattr(settings, key) is None}
    settings = replace(settings, **kept)
    free = {"train", "positive", *(["test"] if settings.test_path else [])}  # they move no row
    if changed_settings(stored, settings.plain()).keys() - free:
        return settings, None
    return settings, Began(sweep.data.inputs, Splits.from_bytes(folder.read(SPLITS)))


def changed_settings(was: dict[str, object], now: dict[str, object]) -> dict[str, str]:
    """Each key of `data` that differs, with the change in words."""

    def show(value: object) -> object:
        return "not set" if value is None else list(value) if isinstance(value, tuple) else value

    return {
        key: f"`data.{key}` was {show(was.get(key))} and is now {show(now.get(key))}"
        for key in sorted(was.keys() | now.keys())
        if show(was.get(key)) != show(now.get(key))
    }


def _metric(name: str, spec: Spec, task: Task, model: own_code.OwnModel | None) -> Metric:
    names = [metric.name for metric in task.metrics]
    if name not in names:
        own = [f"val_{each.lower()}" for each in model.findings.metrics] if model else []
        raise spec.node("metric").error(
            f"`{name}` cannot score {task.name}. Choose from: "
            f"{', '.join(dict.fromkeys([*names, *own]))}; or set `data.task`."
        )
    if spec.goal not in (None, METRICS[name].goal):
        raise spec.node("metric").error(
            f"the goal of `{name}` is to {METRICS[name].goal} it. Remove `goal`."
        )
    return METRICS[name]


def _with_the_tasks_losses(space: Space, spec: Spec, task: Task, notes: list[str]) -> Space:
    """A file written for the other task still runs, if some of its losses suit this one."""
    unsuited = [loss for loss in space.values("loss") if loss not in task.losses]
    if not unsuited:
        return space
    form = space.forms["loss"]
    suited = tuple(loss for loss in space.values("loss") if loss in task.losses)
    if not suited or not isinstance(form, ranges.Choices):
        raise spec.node("params", "loss").error(
            f"`{unsuited[0]}` is no loss for {task.name}. Choose from: {', '.join(task.losses)}; "
            "or set `data.task`."
        )
    notes.append(f"Left out, as no loss for {task.name}: {', '.join(unsuited)}.")
    return replace(space, forms={**space.forms, "loss": ranges.Choices(suited)})
