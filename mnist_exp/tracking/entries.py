"""What a run and a sweep look like in MLflow: names, tags, metrics and files."""

import json
import time
from typing import Any

import msgspec
from mlflow.entities import Metric

from mnist_exp.spec.params import brief, show
from mnist_exp.store.history import Summary
from mnist_exp.store.records import Run, Sweep

STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}
# Our own bookkeeping, by which a later process finds out what MLflow already has.
UID, REVISION, SWEEP_ID = "mnist_exp.id", "mnist_exp.revision", "mnist_exp.sweep"
SUMMARY, HEARTBEAT = "mnist_exp.summary", "mnist_exp.heartbeat"
RECORD = "record.zip"
LONGEST_TAG = 8000


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def provenance(sweep: Sweep) -> dict[str, str]:
    origin = dict(sweep.origin)
    tags = {
        "mlflow.user": origin.pop("user"),
        "mlflow.source.name": "mnist-exp",
        "mlflow.source.git.commit": origin.pop("git_commit"),
        "processor": origin.pop("processor"),
        "data_hash": sweep.data.digest,
    } | {f"version.{library}": number for library, number in origin.items()}
    return {key: value for key, value in tags.items() if value}


def run_name(run: Run) -> str:
    sizes = "-".join(map(str, run.params["hidden_sizes"])) or "no hidden layer"
    network = f"{sizes} {run.params.get('activation', '')}".strip()[:80]
    if run.kind == "trial":
        return f"trial {run.trial}: {network}"
    if run.kind == "confirm":
        return f"confirm trial {run.trial}, seed {run.seed}"
    return f"seed {run.seed}: {network}"


def run_params(run: Run) -> dict[str, str]:
    return {name: show(value) for name, value in run.params.items()} | {"seed": str(run.seed)}


def run_metrics(sweep: Sweep, run: Run, known_points: int) -> list[Metric]:
    """With the recorded times, by which MLflow drops what it is sent twice."""
    metrics = []
    for point in run.curve[known_points:]:
        values = {name: getattr(point, name) for name in ("train_loss", "val_loss", "val_accuracy")}
        values |= {"epoch": point.epoch, sweep.metric: point.score}
        when = milliseconds(point.time)
        metrics += [Metric(name, value, when, point.examples) for name, value in values.items()]
    finals = {"score": run.score}
    if run.test:
        finals |= {"test_accuracy": run.test.accuracy, sweep.test_metric: run.test.score}
    when, step = milliseconds(run.ended or 0), run.curve[-1].examples if run.curve else 0
    return metrics + [Metric(k, v, when, step) for k, v in finals.items() if v is not None]


def sweep_tags(summary: Summary) -> dict[str, str]:
    encoded = msgspec.json.encode(summary).decode()
    if len(encoded) > LONGEST_TAG:
        encoded = msgspec.json.encode(
            msgspec.structs.replace(summary, leaders=[], finalists=[])
        ).decode()
    return {
        "state": summary.state,
        "mlflow.note.content": description(summary),
        SUMMARY: encoded,
        HEARTBEAT: str(time.time()),
    }


def description(summary: Summary) -> str:
    """Markdown, result first: the UI clips it to a few lines. It holds none of the user's text."""
    progress = f"{summary.done} of {summary.budget} trials, {summary.state}."
    best = summary.best
    if best is None:
        return f"No complete trial. {progress}"
    result = f"**{'Best so far' if best.provisional else 'Winner'}: trial {best.trial}**"
    result += f", {summary.metric} {best.score:.4f}"
    if best.test_accuracy is not None:
        result += f", test accuracy {best.test_accuracy:.4f}"
    params = ", ".join(f"`{n}={brief(best.params[n])}`" for n in summary.swept if n in best.params)
    report = "" if best.provisional else " See `report.html` under Artifacts."
    return f"{result}. {params}. {progress}{report}"


def leaderboard(swept: list[str]) -> str:
    """A saved view of the runs table. The format is MLflow's own; a browser test guards it."""
    view: dict[str, Any] = {
        "orderByKey": "metrics.`score`",
        "orderByAsc": False,
        "searchFilter": "tags.kind = 'trial'",
        "selectedColumns": ["metrics.`score`", *(f"params.`{n}`" for n in swept), "tags.`state`"],
    }
    return json.dumps(view)
