"""Take up a stored sweep: check that its scores still compare, and mend what is damaged."""

import hashlib
import uuid
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from mnist_exp import seeds
from mnist_exp.commands.setup import changed_settings
from mnist_exp.errors import InputError
from mnist_exp.spec import code, document
from mnist_exp.spec.sweep import DENSE, KERAS, OBJECTIVE, Spec
from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.loading import Contents
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import DataFacts, Run, Sweep
from mnist_exp.tasks.metrics import AVERAGE_PRECISION, F1

TRAINED = {DENSE: "the built-in network", KERAS: "a `model`", OBJECTIVE: "an `objective`"}


def basis(data: DataFacts | None, metric: str) -> str:
    """A hash of all that must stay the same for scores to compare, and weights to apply."""
    facts: list[object] = [metric]
    if data:
        inputs = data.inputs
        facts = [
            data.digest,
            inputs.classes,
            inputs.columns,
            inputs.constant,
            inputs.positive,
            metric,
        ]
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]


def take_up(
    folder: SweepFolder,
    stored: Contents,
    new: Sweep,
    spec: Spec,
    note: Callable[[str], None],
    accept_code_change: bool,
) -> Recorder:
    """The record as it stands for this call. Nothing is written yet."""
    old = stored.sweep
    if not stored.runs:
        return Recorder(folder, replace(new, numbered=old.numbered if old else 0), {})
    if difference := _difference(old, new) if old else _difference_in_runs(stored, new):
        raise InputError(
            f"`{new.name}` cannot go on, because its scores would not compare: {difference}. "
            "Change it back, or start a new sweep with --name."
        )
    is_edited = old is not None and _is_code_edited(old, new)
    if is_edited and not accept_code_change and any(run.curve for run in stored.runs.values()):
        raise InputError(
            f"`{new.name}` cannot go on, because its scores would not compare: its code changed. "
            "Change it back, or start a new sweep with --name. If the change moves no score, "
            "pass --accept-code-change."
        )
    runs = {
        key: replace(run, params=dict(spec.space.filled(run.config)))
        for key, run in (stored.runs | _recovered(stored, spec)).items()
    }
    for key, run in runs.items() if is_edited else ():
        if run.state == "failed":  # the edit may have mended it
            runs[key] = replace(run, state="interrupted", ended=None)
    trials = [run for run in runs.values() if run.kind == "trial"]
    unfit = sorted(run.trial for run in trials if spec.space.locate(run.config) is None)
    sweep = replace(
        new,
        started=old.started if old else min(run.started for run in runs.values()),
        basis=old.basis if old else new.basis,
        numbered=old.numbered if old else 0,
        unfit=unfit,
    )
    record = Recorder(folder, sweep, runs, stored.result)
    for damage in stored.damage():
        note(f"{damage}. It is made again.")
    if edits := _edits(old, new) if old else []:
        note(f"Edited since the last run: {'; '.join(edits)}.")
    fitting = sum(run.has_ended for run in record.trials())
    left_out = f"; {len(unfit)} no longer fit, and do not count" if unfit else ""
    note(f"Continuing: {fitting} finished trials fit the file{left_out}.")
    return record


def check_repeat(old: Sweep, new: Sweep) -> None:
    """Before a trial of `old` is trained again, outside the sweep."""
    if difference := _difference(old, new) or (_is_code_edited(old, new) and "its code changed"):
        raise InputError(
            f"A trial of `{old.name}` cannot be trained again: {difference}. Change it back."
        )


def _is_code_edited(old: Sweep, new: Sweep) -> bool:
    return bool(old.code and new.code and not code.is_same(old.code, new.code))


def _edits(old: Sweep, new: Sweep) -> list[str]:
    def settings(sweep: Sweep) -> dict[str, object]:
        file = document.to_python(document.parse(sweep.file, "the stored sweep"))
        file.pop("data", None)  # a change there that matters has been refused
        return {f"params.{name}": form for name, form in file.pop("params").items()} | file

    def words(value: object) -> str:
        return "not set" if value is None else str(value).replace("'", "")[:120]

    was, now = settings(old), settings(new)
    changed = (key for key in {**was, **now} if was.get(key) != now.get(key))
    return [
        f"`{key}` was {words(was.get(key))} and is now {words(now.get(key))}" for key in changed
    ]


def write_back(record: Recorder, stored: Contents) -> None:
    """Put on disk what was migrated or mended. sweep.json goes last, and so completes it."""
    folder = record.folder
    for path in stored.damaged:
        if path.parent.name == "runs" and path.exists():
            path.replace(path.with_suffix(".damaged"))
    for key, run in list(record.runs.items()):
        if run.state == "running":
            record.save(run, state="interrupted")
        elif stored.is_migrated or not folder.run_path(key).exists():
            record.save(run)
    if stored.is_migrated and record.result:
        folder.save_result(record.result)
    record.update()


def _recovered(stored: Contents, spec: Spec) -> dict[str, Run]:
    """A lost trial that was confirmed has left its config behind, so it can be trained again."""
    recovered = {}
    for run in stored.runs.values():
        if run.kind == "confirm" and run.trial in stored.lost_trials:
            seed = seeds.derive(spec.seed, seeds.TRIAL, run.trial)
            uid = uuid.uuid4().hex
            trial = Run("trial", run.trial, seed, run.params, uid, run.size, run.started, run.basis)
            recovered[trial.key] = replace(trial, state="interrupted", protected=True)
    return recovered


def _difference_in_runs(stored: Contents, new: Sweep) -> str | None:
    if all(run.basis == new.basis for run in stored.runs.values()):
        return None
    return (
        "its sweep.json is missing or damaged, and its runs do not show that they had this data, "
        "split and metric"
    )


def _ranking(sweep: Sweep, other: Sweep) -> str:
    return f"to {sweep.goal} {sweep.metric}" if sweep.metric == other.metric else sweep.metric


def _difference(old: Sweep, new: Sweep) -> str | None:
    if old.trainer != new.trainer:
        return f"it trained {TRAINED[old.trainer]}, and would now train {TRAINED[new.trainer]}"
    if difference := _difference_in_data(old.data, new.data) if old.data and new.data else None:
        return difference
    if old.metric != new.metric or old.goal != new.goal:
        return f"the metric was {_ranking(old, new)} and is now {_ranking(new, old)}"
    positives = {each.data.inputs.positive for each in (old, new) if each.data}
    if new.metric in (F1.name, AVERAGE_PRECISION.name) and len(positives) > 1:
        return f"{new.metric} was of the other class (`data.positive`)"
    return None


def _difference_in_data(old: DataFacts, new: DataFacts) -> str | None:
    was, now = old.inputs, new.inputs
    if old.digest != new.digest:
        changes = changed_settings(old.source, new.source).values()
        hashes = f"its content had hash {old.digest[:8]}, now {new.digest[:8]}"
        return f"the data or its split changed ({'; '.join(changes) or hashes})"
    if was.classes != now.classes:
        before, after = next(p for p in zip(was.classes, now.classes, strict=True) if p[0] != p[1])
        return f"the class `{before}` is now called `{after}`"
    if was.columns != now.columns:
        return "the table's columns have other names or values"
    if (was.size, was.image) != (now.size, now.image) or was.constant not in (None, now.constant):
        return "the inputs that never vary have moved, or the examples have another shape"
    return None
