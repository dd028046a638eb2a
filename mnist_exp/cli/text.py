"""Results as text for people."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnist_exp.spec.params import brief, describe
from mnist_exp.store.history import Summary
from mnist_exp.text import plural
from mnist_exp.tracking.target import Target, runs_link

if TYPE_CHECKING:
    from mnist_exp.commands.training import TrainSummary

COLUMNS_SHOWN = 60


def table(rows: Sequence[Sequence[object]], indent: str = "  ") -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def listing(summaries: list[Summary]) -> str:
    if not summaries:
        return "No sweeps yet. Try `mnist-exp sweep quickstart`."
    rows = [["name", "state", "trials", "best", "metric", "started"]]
    for each in summaries:
        best = f"{each.best.score:.4f}" if each.best else "-"
        started = f"{datetime.fromtimestamp(each.started):%Y-%m-%d %H:%M}"
        rows.append(
            [each.name, each.state, f"{each.done}/{each.budget}", best, each.metric, started]
        )
    return "\n".join(table(rows, indent=""))


def _progress(summary: Summary) -> list[str]:
    counts = ", ".join(f"{count} {state}" for state, count in summary.trials.items() if count)
    lines = [f"{summary.name}: {summary.state}, {summary.done} of {summary.budget} trials"]
    lines[0] += f" ({counts})" if counts else ""
    if summary.unfit:
        lines.append(f"Not counted: {plural(summary.unfit, 'trial')} from before the file's edits.")
    return lines


def _best(summary: Summary) -> list[str]:
    best, metric = summary.best, summary.metric.removeprefix("val_").replace("_", " ")
    if best is None:
        return []
    names = [name for name in summary.swept or best.params if name in best.params]
    rows = [[f"validation {metric}", f"{best.score:.4f}"]]
    if best.confirmed:
        rows[0][1] += f"  (on fresh seeds: {best.confirmed})"
    if metric != "accuracy":
        rows.append(["validation accuracy", f"{best.val_accuracy:.4f}"])
    if best.test_score is not None:
        guessing = f"always guessing the largest class: {best.test_baseline:.4f}"
        rows.append([f"test {metric}", f"{best.test_score:.4f}  ({guessing})"])
        if metric != "accuracy":
            rows.append(["test accuracy", f"{best.test_accuracy:.4f}"])
    title = "Best so far" if best.provisional else "Winner"
    params = [[name, brief(best.params[name])] for name in names]
    return ["", f"{title}: trial {best.trial}", *table([*params, ["", ""], *rows])]


def status(summary: Summary) -> str:
    lines = _progress(summary) + ([summary.reason] if summary.reason else []) + _best(summary)
    if summary.leaders:
        rows = [["trial", summary.metric, *summary.swept]]
        for leader in summary.leaders:
            values = (brief(leader.params.get(name, "")) for name in summary.swept)
            rows.append([str(leader.trial), f"{leader.score:.4f}", *values])
        lines += ["", "Best trials", *table(rows)]
    return "\n".join(lines)


def closing(summary: Summary, target: Target, store: Path | None) -> str:
    lines = _progress(summary) + _best(summary)
    if summary.importance:
        shares = [f"{name} ({share:.0%})" for name, share in summary.importance.items()]
        lines += ["", f"Mattered most: {', '.join(shares[:3])}"]
    where = f" --store {shlex.quote(str(store))}" if store else ""
    name = ("-- " if summary.name.startswith("-") else "") + shlex.quote(summary.name)
    steps = []
    if summary.state == "complete":
        steps.append([f"mnist-exp export -o best{where} {name}", "# config, model and report"])
    if not target.address:
        steps.append([f"mnist-exp ui{where} {name}", "# every trial, in MLflow"])
    lines += ["", "Next", *table(steps)] if steps else []
    if target.is_server and summary.experiment_id:
        lines.append(f"  {runs_link(target.address, summary.experiment_id)}")
    return "\n".join(lines)


def trained(summary: "TrainSummary") -> str:
    rows = [[name, str(spread)] for name, spread in summary.spreads.items()]
    if summary.test_baseline is not None:
        rows.append(["always guessing the largest class", f"{summary.test_baseline:.4f}"])
    complete = sum(run.state == "complete" for run in summary.runs)
    lines = [f"{summary.name}: {complete} of {plural(len(summary.runs), 'run')} complete"]
    lines += table(rows) + [run.reason for run in summary.runs if run.reason and complete]
    if summary.matched:
        lines.append("Matched: these are the very weights and score that the file expects.")
    elif summary.matched is not None:
        lines += ["Did not match what the file expects:", *(f"  {d}" for d in summary.differences)]
    return "\n".join(lines)


def dry_run(plan: dict[str, Any]) -> str:
    lines = ["The file, as it was read", *(f"  {line}" for line in plan["file"].splitlines())]
    shape = f"images of {' x '.join(map(str, plan['image']))}, " if plan["image"] else ""
    constant = f" ({plan['constant_inputs']:,} never vary)" if plan["constant_inputs"] else ""
    lines += ["", f"Data: {shape}{plural(plan['inputs'], 'input')}{constant}"]
    lines += [f"  {note}" for note in plan["notes"]]
    if columns := list(plan["columns"].items()):
        lines += ["", "Columns", *table(columns[:COLUMNS_SHOWN])]
        if len(columns) > COLUMNS_SHOWN:
            lines.append(f"  and {len(columns) - COLUMNS_SHOWN:,} more; --json lists them all")
    counts = [[label, *each.values()] for label, each in plan["classes"].items()]
    split = [["class", *plan["split"]], *counts, ["all", *plan["split"].values()]]
    lines += ["", "Split", *table(split), "", "First configs"]
    lines += [f"  {describe(config, plan['swept'] or list(config))}" for config in plan["configs"]]
    return "\n".join(lines)
