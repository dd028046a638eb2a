"""What a run and a sweep look like in MLflow: names, tags, metrics and files."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any

import msgspec
from mlflow.entities import Metric

from mnist_exp.exports import configs
from mnist_exp.report import curves
from mnist_exp.spec.params import describe, show
from mnist_exp.store.records import Run, Sweep
from mnist_exp.store.summary import Summary
from mnist_exp.text import metric_words, show_score
from mnist_exp.trainers.catalogue import title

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
DESCRIPTION = "mlflow.note.content"
OUR_DESCRIPTION = re.compile(
    r"(\*\*Warning:\*\* .*\n\n)*(\*\*(Winner|Best so far): trial |No complete trial\.).*?"
    r" trials?, (running|interrupted|complete|failed)\.( See `report.html` under Artifacts\.)?"
)


class Revision(msgspec.Struct, frozen=True, omit_defaults=True):
    """How much of a run MLflow has. It is kept as a tag, and written after what it vouches for."""

    points: int = 0
    state: str = ""
    has_reason: bool = False
    is_tested: bool = False
    is_unfit: bool = False
    latest_trial: int = 0  # of the sweep's own run: when the last trial on its curve ended, in ms

    @classmethod
    def of(cls, sweep: Sweep, run: Run) -> "Revision":
        facts = bool(run.reason), bool(run.test), run.trial in sweep.unfit
        return cls(len(run.curve), run.state, *facts)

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


def run_name(sweep: Sweep, run: Run) -> str:
    network = title(sweep.trainer, run.config, sweep.swept)[:80]
    if run.kind == "trial":
        return f"trial {run.trial}: {network}".rstrip(": ")
    if run.kind == "confirm":
        return f"confirm trial {run.trial}, seed {run.seed}"
    return f"seed {run.seed}: {network}".rstrip(": ")


def key_of(name: str) -> str:
    """MLflow takes few marks in a key, and none that would make it a path."""
    return re.sub(r"[^\w. -]|^\.+", "_", name)[:250] or "_"


def param_key(name: str) -> str:
    return "params.seed" if name == "seed" else key_of(name)


def run_params(run: Run) -> dict[str, str]:
    params = {param_key(name): show(value)[:6000] for name, value in run.params.items()}
    return params | {"seed": str(run.seed)}


def run_metrics(run: Run, known_points: int) -> list[Metric]:
    """With the recorded times, by which MLflow drops what it is sent twice."""
    metrics = []
    for point in run.curve[known_points:]:
        values = {"epoch": point.epoch} | point.values
        when = milliseconds(point.time)
        metrics += [
            Metric(key_of(name), value, when, point.examples) for name, value in values.items()
        ]
    on_curves = run.curve[-1].values if run.curve else {}
    scores = run.outcome.scores if run.outcome else {}
    finals = (
        {"score": run.score} | {k: v for k, v in scores.items() if k not in on_curves} | run.test
    )
    folds = run.outcome.fold_scores if run.outcome else []
    finals |= {f"fold_{number}_score": score for number, score in enumerate(folds, 1)}
    when, step = milliseconds(run.ended or 0), run.curve[-1].examples if run.curve else 0
    return metrics + [Metric(key_of(k), v, when, step) for k, v in finals.items() if v is not None]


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

    @classmethod
    def of(cls, sweep: Sweep, run: Run, parent_id: str | None, known: Revision | None) -> "Content":
        tags = {"kind": run.kind} | ({} if run.kind == "train" else {"trial": str(run.trial)})
        tags |= {"mlflow.parentRunId": parent_id} if parent_id else {}
        revision, before = Revision.of(sweep, run), known or Revision()
        changing = {"state": run.state, REVISION: revision.as_tag()}
        if revision.has_reason or before.has_reason:
            changing["reason"] = run.reason
        if revision.is_unfit or before.is_unfit:
            changing["fits"] = str(not revision.is_unfit).lower()
        is_running = run.state == "running"
        # An objective that was interrupted starts its curve again.
        known_points = before.points if sweep.data or before.state == "running" else 0
        return cls(
            name=run_name(sweep, run),
            start=milliseconds(run.started),
            end=None if is_running else milliseconds(run.ended or time.time()),
            status=STATUS[run.state],
            tags=tags | provenance(sweep, run.uid),
            changing_tags=changing,
            params={} if known else run_params(run),
            metrics=run_metrics(run, known_points),
            files={} if is_running else run_files(sweep, run),
        )


def run_files(sweep: Sweep, run: Run) -> dict[str, bytes]:
    files = curves.files(sweep, run) | {"config.yaml": configs.run_config(sweep, run).encode()}
    log = f"{run.log}\n{run.traceback}".strip()
    return files | ({"log.txt": f"{log}\n".encode()} if log else {})


def warnings_tag(warnings: list[str]) -> dict[str, str]:
    return {"warnings": "\n".join(warnings)[:LONGEST_TAG] or "none"}


def _as_text(words: str) -> str:
    """So that no name from the data is taken for Markdown."""
    return re.sub(
        r"([\\`*\[\]<>#|~&!:@])|(?<![^\W_])(_)|(_)(?![^\W_])", r"\\\g<0>", words.replace("`", "'")
    )


def sweep_tags(summary: Summary, shown: str) -> dict[str, str]:
    """`shown` is the description that MLflow has now, to which users may have added."""
    encoded = msgspec.json.encode(summary).decode()
    if len(encoded) > LONGEST_TAG:
        encoded = msgspec.json.encode(
            msgspec.structs.replace(summary, leaders=[], finalists=[])
        ).decode()
    return {
        "state": summary.state,
        DESCRIPTION: _in_place_of_ours(shown, description(summary)),
        SUMMARY: encoded,
        HEARTBEAT: str(time.time()),
    } | warnings_tag(summary.warnings)


def _in_place_of_ours(shown: str, ours: str) -> str:
    if found := OUR_DESCRIPTION.search(shown):
        merged = shown[: found.start()] + ours + shown[found.end() :]
    else:
        merged = f"{ours}\n\n{shown}".strip()
    return merged if len(merged) <= LONGEST_TAG else shown  # the user's words come first


def description(summary: Summary) -> str:
    """Markdown, result first: the UI clips it to a few lines."""
    progress = f"{summary.progress}, {summary.state}."
    best = summary.best
    if best is None:
        return f"No complete trial. {progress}"
    result = f"**{'Best so far' if best.provisional else 'Winner'}: trial {best.trial}**"
    result += f", {_as_text(summary.metric)} {show_score(best.score)}"
    if best.test_score is not None:
        result += f", test {metric_words(summary.metric)} {show_score(best.test_score)}"
    if best.test_interval:
        low, high = map(show_score, best.test_interval)
        result += f" (95%: {low} to {high}, from {best.test_count:,} rows)"
    settings = (
        describe(best.params, [n]).replace("`", "'") for n in summary.swept if n in best.params
    )
    params = ", ".join(f"`{each}`" for each in settings).replace("\n", " ")
    report = "" if best.provisional else " See `report.html` under Artifacts."
    warnings = "".join(f"**Warning:** {_as_text(each)}\n\n" for each in summary.warnings)
    return f"{warnings}{result}. {params}. {progress}{report}"[:LONGEST_TAG]


def leaderboard(sweep: Sweep) -> str:
    """A saved view of the runs table. The format is MLflow's own; a browser test guards it."""
    view: dict[str, Any] = {
        "orderByKey": "metrics.`score`",
        "orderByAsc": sweep.goal == "minimize",
        "searchFilter": "tags.kind = 'trial'",
        "selectedColumns": [
            "metrics.`score`",
            *(f"params.`{param_key(n)}`" for n in sweep.swept),
            "tags.`state`",
        ],
    }
    return json.dumps(view)
