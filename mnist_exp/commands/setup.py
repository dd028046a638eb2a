"""Read a request's data, and settle all that the file left to it."""

from dataclasses import dataclass, replace
from typing import Any

from mnist_exp.commands import starting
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
from mnist_exp.spec.sweep import DataSpec, Spec
from mnist_exp.store.folders import SPLITS, SweepFolder
from mnist_exp.store.records import Sweep
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.tasks.metrics import Metric
from mnist_exp.tasks.protocol import Task
from mnist_exp.trainers.catalogue import trainer_type
from mnist_exp.trainers.protocol import Trainer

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
    data: Dataset
    trainer: Trainer
    notes: list[str]
    warnings: list[str]
    columns: dict[str, str]  # how each column of a table was read


def set_up(request: Request, earlier: tuple[Sweep, SweepFolder] | None = None) -> Setup:
    spec, sweep = request.spec, earlier[0] if earlier else None
    if spec.metric:
        Word(tuple(METRICS)).read(spec.node("metric"))
    if request.without_file is not None and sweep:
        spec = request.with_file(sweep.file)
    settings, began = _as_it_began(spec.data, *earlier) if earlier else (spec.data, None)
    prepared = prepare(settings, request.arrays, began)
    if request.without_file is not None and not sweep:
        suggestion = starting.suggest(settings, prepared)
        spec = request.with_file(suggestion.as_yaml())
        # Other settings mean other training rows, on which the columns are fitted.
        prepared = prepare(spec.data, request.arrays) if suggestion.data else prepared
        prepared.notes.append("The sweep is sized to the data. `init --data` writes it as a file.")
    if not earlier and (exported := _as_exported(spec, prepared, request.arrays)):
        prepared = exported
    data, notes = prepared.dataset, prepared.notes
    if sweep and sweep.data.inputs.task != data.inputs.task:
        sweep = None  # it cannot go on, and the caller will say so
    y = data.y[data.splits.learning]

    name = spec.metric or (sweep.metric if sweep else None)
    metric, reason = (_metric(name, spec, data.task), "") if name else data.task.default_metric(y)
    notes += [reason] if reason else []

    kind = trainer_type(request.trainer)
    defaults = data.task.defaults(y, metric, data.splits.folds) | kind.defaults(data)
    if spec.is_exported:  # a param that it lacks came later, and must change nothing
        params = spec.space.params
        defaults = {n: v for n, v in defaults.items() if isinstance(params[n].default, Derived)}
    space = spec.space.for_task(data.task.name, sweep.defaults if sweep else defaults)
    space = _with_the_tasks_losses(space, spec, data.task, notes)
    if spec.threshold and data.inputs.positive is None:
        raise spec.node("threshold").error("is for data with two classes. Remove it.")
    refit = data.inputs.time is not None if spec.refit is None else spec.refit
    if refit and spec.refit is None:
        notes.append("The winner is trained once more with the validation rows (`refit`).")
    spec = replace(spec, data=prepared.settings, metric=metric.name, space=space, refit=refit)
    return Setup(spec, data, kind(spec, data), notes, prepared.warnings, prepared.columns)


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


def _metric(name: str, spec: Spec, task: Task) -> Metric:
    names = [metric.name for metric in task.metrics]
    if name not in names:
        raise spec.node("metric").error(
            f"`{name}` cannot score {task.name}. Choose from: {', '.join(names)}; "
            "or set `data.task`."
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
