"""What a run and a sweep look like in MLflow: tags, params, metrics and files."""

import json
import re
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

from mnist_exp.exports import configs
from mnist_exp.report import curves
from mnist_exp.spec.params import show
from mnist_exp.spec.sweep import DENSE
from mnist_exp.store.history import Standing
from mnist_exp.store.records import DataFacts, Run, Sweep
from mnist_exp.store.summary import Summary
from mnist_exp.tracking import stories
from mnist_exp.tracking.stories import LONGEST_TAG

STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "FINISHED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
# Our own bookkeeping, by which a later process finds out what MLflow already has.
UID, REVISION, SWEEP_ID = "mnist_exp.id", "mnist_exp.revision", "mnist_exp.sweep"
SUMMARY, HEARTBEAT, ORDER = "mnist_exp.summary", "mnist_exp.heartbeat", "mnist_exp.order"
RECORD = "record.zip"
DESCRIPTION, NAME = "mlflow.note.content", "mlflow.runName"
FRESH_SEEDS = "fresh_seed_mean"


class Revision(msgspec.Struct, frozen=True, omit_defaults=True):
    """How much of a run MLflow has. It is kept as a tag; `mirror.Entry` says when that holds."""

    points: int = 0
    state: str = ""
    has_reason: bool = False
    is_tested: bool = False
    is_unfit: bool = False
    has_story: bool = False
    standing: Standing | None = None
    latest_trial: int = 0  # of the sweep's own run: when the last trial on its curve ended, in ms

    @classmethod
    def of(cls, sweep: Sweep, run: Run, standing: Standing | None) -> "Revision":
        return cls(
            points=len(run.curve),
            state=run.state,
            has_reason=bool(run.reason),
            is_tested=bool(run.test),
            is_unfit=run.trial in sweep.unfit,
            has_story=True,
            standing=standing,
        )

    @classmethod
    def from_tag(cls, tag: str | None) -> "Revision | None":
        try:
            return None if tag is None else msgspec.json.decode(tag, type=cls)
        except msgspec.DecodeError:  # all is sent again, which is harmless
            return cls()

    def as_tag(self) -> str:
        return msgspec.json.encode(self).decode()


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def provenance(sweep: Sweep, uid: str) -> dict[str, str]:
    origin = dict(sweep.origin)
    tags = {
        "mlflow.user": origin.pop("user"),
        UID: uid,
        SWEEP_ID: sweep.uid,
        "mlflow.source.name": "mnist-exp",
        "mlflow.source.git.commit": origin.pop("git_commit"),
        "processor": origin.pop("processor"),
        "data_hash": sweep.data.digest if sweep.data else "",
    } | {f"version.{library}": number for library, number in origin.items()}
    return {key: value for key, value in tags.items() if value}


def key_of(name: str) -> str:
    """MLflow takes few marks in a key, and none that would make it a path."""
    return re.sub(r"[^\w. -]|^\.+", "_", name)[:250] or "_"


def param_key(name: str) -> str:
    return "params.seed" if name == "seed" else key_of(name)


def run_params(run: Run) -> dict[str, str]:
    params = {param_key(name): _positional(value)[:6000] for name, value in run.params.items()}
    return params | {"seed": str(run.seed)}


def _positional(value: Any) -> str:
    """The table cuts a long value, and with it the exponent of 1.548404753e-05."""
    is_small = isinstance(value, float) and 1e-20 < abs(value) < 1
    return format(Decimal(repr(value)), "f") if is_small else show(value)


def run_metrics(sweep: Sweep, run: Run, standing: Standing | None, known: int) -> list[Metric]:
    """After `known` points. With the recorded times, by which MLflow drops what it gets twice."""
    metrics = []
    for point in run.curve[known:]:
        values, when = {"epoch": point.epoch} | point.values, milliseconds(point.time)
        metrics += [Metric(key_of(name), v, when, point.examples) for name, v in values.items()]
    on_curves = run.curve[-1].values if run.curve else {}
    scores, folds = (run.outcome.scores, run.outcome.fold_scores) if run.outcome else ({}, [])
    finals = {"score": run.score} | {k: v for k, v in scores.items() if k not in on_curves}
    finals |= run.test | {f"fold_{number}_score": v for number, v in enumerate(folds, 1)}
    finals |= {FRESH_SEEDS: standing.finalist.mean} if standing and standing.finalist else {}
    when, step = milliseconds(run.ended or 0), run.curve[-1].examples if run.curve else 0
    metrics += [Metric(key_of(k), v, when, step) for k, v in finals.items() if v is not None]
    sizes = {"weights": run.size} if run.size else {}
    if sweep.trainer == DENSE:
        widths = run.config["hidden_sizes"]
        sizes |= {"depth": len(widths), "widest_layer": max(widths, default=0)}
    return metrics + [Metric(k, v, milliseconds(run.started), 0) for k, v in sizes.items()]


@dataclass(frozen=True)
class Content:
    """What MLflow lacks of a run."""

    name: str
    start: int
    end: int | None
    status: str
    tags: dict[str, str]  # those that it is created with
    changing_tags: dict[str, str]
    params: dict[str, str]
    metrics: list[Metric]
    files: dict[str, bytes]


def content(
    sweep: Sweep,
    run: Run,
    standing: Standing | None,
    known: Revision | None,
    experiment_id: str,
    parent_id: str | None,
) -> Content:
    tags = {"kind": run.kind} | ({} if run.kind == "train" else {"trial": str(run.trial)})
    tags |= {"mlflow.parentRunId": parent_id} if parent_id else {}
    revision, before = Revision.of(sweep, run, standing), known or Revision()
    name = stories.name(sweep, run, standing)
    changing = {"state": run.state, ORDER: stories.order(sweep, run, standing)}
    if (
        (revision.state, standing) != (before.state, before.standing)
        or run.test
        or not before.has_story
    ):
        story = stories.of_run(sweep, run, standing, experiment_id, parent_id)
        changing |= {NAME: name, DESCRIPTION: story}
    if revision.has_reason or before.has_reason:
        changing["reason"] = run.reason
    if revision.is_unfit or before.is_unfit:
        changing["fits"] = str(not revision.is_unfit).lower()
    if standing or before.standing:
        changing["result"] = standing.word if standing else ""
    is_running = run.state == "running"
    # An objective that was interrupted starts its curve again.
    known_points = before.points if sweep.data or before.state == run.state else 0
    return Content(
        name=name,
        start=milliseconds(run.started),
        end=None if is_running else milliseconds(run.ended or time.time()),
        status=STATUS[run.state],
        tags=tags | provenance(sweep, run.uid),
        changing_tags=changing | {REVISION: revision.as_tag()},
        params={} if known else run_params(run),
        metrics=run_metrics(sweep, run, standing, known_points),
        files={} if is_running else run_files(sweep, run),
    )


def run_files(sweep: Sweep, run: Run) -> dict[str, bytes]:
    files = curves.files(sweep, run) | {"config.yaml": configs.run_config(sweep, run).encode()}
    log = f"{run.log}\n{run.traceback}".strip()
    return files | ({"log.txt": f"{log}\n".encode()} if log else {})


def warnings_tag(warnings: list[str]) -> dict[str, str]:
    return {"warnings": "\n".join(warnings)[:LONGEST_TAG] or "none"}


def dataset(data: DataFacts) -> DatasetInput:
    inputs, train = data.inputs, str(data.source["train"])
    profile: dict[str, object] = {
        "num_rows": sum(data.sizes.values()),
        "inputs": inputs.size,
        **data.sizes,
    }
    profile |= {"label": inputs.label, "classes": len(inputs.classes)}
    name, source = train.rpartition("/")[2][:400], json.dumps({"uri": train})
    described = Dataset(name, data.digest[:32], "local", source, profile=json.dumps(profile))
    return DatasetInput(described, [InputTag("mlflow.data.context", "training")])


def sweep_tags(summary: Summary, shown: str) -> dict[str, str]:
    """`shown` is the description that MLflow has now, to which users may have added."""
    encoded = msgspec.json.encode(summary).decode()
    if len(encoded) > LONGEST_TAG:
        encoded = msgspec.json.encode(
            msgspec.structs.replace(summary, leaders=[], finalists=[])
        ).decode()
    return {
        "state": summary.state,
        DESCRIPTION: stories.in_place_of_ours(shown, stories.of_sweep(summary)),
        SUMMARY: encoded,
        HEARTBEAT: str(time.time()),
    } | warnings_tag(summary.warnings)


def leaderboard(sweep: Sweep) -> str:
    """A saved view of the runs table. The format is MLflow's own; a browser test guards it."""
    view: dict[str, Any] = {
        "orderByKey": f"tags.`{ORDER}`",
        "orderByAsc": True,
        "searchFilter": "tags.kind = 'trial'",
        "selectedColumns": [
            f"metrics.`{FRESH_SEEDS}`",
            "metrics.`score`",
            *(f"params.`{param_key(name)}`" for name in sweep.swept),
            "tags.`state`",
        ],
    }
    return json.dumps(view)
