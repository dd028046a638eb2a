"""Results as text for people."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnist_exp.spec.params import brief, describe
from mnist_exp.spec.sweep import OBJECTIVE
from mnist_exp.store.history import REMEDY
from mnist_exp.store.records import test_name
from mnist_exp.store.summary import Best, Summary
from mnist_exp.text import GUESSING, metric_words, out_of, plural, printable, show_score
from mnist_exp.tracking.target import Target, runs_link

if TYPE_CHECKING:
    from mnist_exp.commands.evaluating import Evaluation
    from mnist_exp.commands.training import TrainSummary

COLUMNS_SHOWN = 60
ALSO_SHOWN = ("val_accuracy", "val_r2")  # beside the metric that ranks


def table(rows: Sequence[Sequence[object]], indent: str = "  ") -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def listing(summaries: list[Summary]) -> str:
    if not summaries:
        return "No sweeps yet. Try `mnist-exp sweep quickstart`."
    rows = [["name", "kind", "state", "trials", "metric", "best", "test", "started"]]
    for each in summaries:
        scores = (each.best.score, each.best.test_score) if each.best else (None, None)
        best, test = ("-" if score is None else show_score(score) for score in scores)
        state = f"{each.state}, damaged" if each.damage else each.state
        done = out_of(each.done, each.budget)
        started = f"{datetime.fromtimestamp(each.started):%Y-%m-%d %H:%M}"
        rows.append([each.name, each.kind, state, done, each.metric, best, test, started])
    return "\n".join(table(rows, indent=""))


def evaluation(found: "Evaluation") -> str:
    rows = []
    for name, score in found.scores.items():
        ends = map(show_score, found.intervals.get(name, ()))
        interval = "95% interval {} to {}".format(*ends) if name in found.intervals else ""
        rows.append([metric_words(name), show_score(score), interval])
    return "\n".join([plural(found.count, "example"), *table(rows)])


def command(words: str, name: str, store: Path | None = None) -> str:
    """As it can be pasted into a shell."""
    where = ["--store", str(store)] if store else []
    end_of_options = ["--"] if name.startswith("-") else []
    return shlex.join(["mnist-exp", *words.split(), *where, *end_of_options, name])


def _progress(summary: Summary) -> list[str]:
    counts = ", ".join(f"{count} {state}" for state, count in summary.trials.items() if count)
    lines = [f"{summary.name}: {summary.state}, {summary.progress}"]
    lines[0] += f" ({counts})" if counts else ""
    if summary.unfit:
        lines.append(f"Not counted: {plural(summary.unfit, 'trial')} from before the file's edits.")
    if summary.damage:
        lines += [*(f"{damage}." for damage in summary.damage[:10]), REMEDY]
    return lines


def _warnings(warnings: list[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def _test_rows(best: Best, metric: str, task: str) -> list[list[str]]:
    if best.test_score is None or best.test_baseline is None:
        return []
    facts = [plural(best.test_count, "row")] if best.test_count else []
    if best.test_interval:
        facts.append("95% interval {} to {}".format(*map(show_score, best.test_interval)))
    rows = [
        [f"test {metric_words(metric)}", f"{show_score(best.test_score)}  ({'; '.join(facts)})"]
    ]
    rows.append([f"  {GUESSING[task]}", show_score(best.test_baseline)])
    if best.test_linear_baseline is not None:
        rows.append(["  a linear model", show_score(best.test_linear_baseline)])
    if best.threshold is not None:
        rows.append([f"threshold for {best.positive}", f"{best.threshold:.3g}"])
    return rows


def _best(summary: Summary) -> list[str]:
    best = summary.best
    if best is None:
        return []
    names = [name for name in summary.swept or best.params if name in best.params]
    others = [name for name in ALSO_SHOWN if name in best.scores and name != summary.metric]
    rows = [[f"validation {metric_words(summary.metric)}", show_score(best.score)]]
    if summary.task == OBJECTIVE:
        others, rows = [], [[summary.metric, show_score(best.score)]]
    if best.validation_count and best.standard_error is not None:
        error = f"standard error {show_score(best.standard_error)}"
        rows[0][1] += f"  ({plural(best.validation_count, 'row')}; {error})"
    if best.confirmed and best.confirmed.count > 1:
        rows.append(["  on fresh seeds", str(best.confirmed)])
    rows += [[f"validation {metric_words(n)}", show_score(best.scores[n])] for n in others]
    if tested := _test_rows(best, summary.metric, summary.task):
        rows += tested
        rows += [[f"test {metric_words(n)}", show_score(best.scores[test_name(n)])] for n in others]
    title = "Best so far" if best.provisional else "Winner"
    params = [[name, brief(best.params[name])] for name in names]
    return ["", f"{title}: trial {best.trial}", *table([*params, ["", ""], *rows])]


def status(summary: Summary) -> str:
    lines = (
        _warnings(summary.warnings)
        + _progress(summary)
        + ([summary.reason] if summary.reason else [])
        + _best(summary)
    )
    if summary.leaders:
        rows = [["trial", summary.metric, *summary.swept]]
        for leader in summary.leaders:
            values = (brief(leader.params.get(name, "")) for name in summary.swept)
            rows.append([str(leader.trial), show_score(leader.score), *values])
        lines += ["", "Best trials", *table(rows)]
    return "\n".join(lines)


def closing(summary: Summary, target: Target, store: Path | None) -> str:
    lines = _warnings(summary.warnings) + _progress(summary) + _best(summary)
    if summary.importance:
        shares = [f"{name} ({share:.0%})" for name, share in summary.importance.items()]
        lines += ["", f"Mattered most: {', '.join(shares[:3])}"]
    if columns := [name for name, rise in summary.column_importance.items() if rise > 0]:
        lines += ["", f"Columns that matter most: {', '.join(columns[:5])}"]
    steps, kept = [], "code" if summary.task == OBJECTIVE else "model"
    if summary.state == "complete":
        steps.append(
            [command("export -o best", summary.name, store), f"# config, {kept} and report"]
        )
    if not target.address:
        steps.append([command("ui", summary.name, store), "# every trial, in MLflow"])
    lines += ["", "Next", *table(steps)] if steps else []
    if target.is_server and summary.experiment_id:
        lines.append(f"  {runs_link(target.address, summary.experiment_id)}")
    return "\n".join(lines)


def trained(summary: "TrainSummary") -> str:
    rows = [[name, str(spread)] for name, spread in summary.spreads.items()]
    complete = sum(run.state == "complete" for run in summary.runs)
    lines = [f"{summary.name}: {complete} of {plural(len(summary.runs), 'run')} complete"]
    lines = _warnings(summary.warnings) + lines
    if summary.model and (tested := _test_rows(summary.model, summary.metric, summary.task)):
        rows += [["", ""], [f"the model, seed {summary.model.seed}", ""], *tested]
    lines += table(rows) + [run.reason for run in summary.runs if run.reason and complete]
    if summary.matched:
        lines.append("Matched what the file expects.")
    elif summary.matched is not None:
        lines += ["Did not match what the file expects:", *(f"  {d}" for d in summary.differences)]
    return "\n".join(lines)


def dry_run(plan: dict[str, Any]) -> str:
    lines = ["The file, as it was read", *(f"  {line}" for line in plan["file"].splitlines())]
    configs = [describe(config, plan["swept"] or list(config)) for config in plan["configs"]]
    lines += _data(plan) if "split" in plan else plan["notes"]
    return "\n".join([*lines, "", "First configs", *(f"  {each}" for each in configs)])


def _data(plan: dict[str, Any]) -> list[str]:
    shape = f"images of {' x '.join(map(str, plan['image']))}, " if plan["image"] else ""
    constant = f" ({plan['constant_inputs']:,} never vary)" if plan["constant_inputs"] else ""
    lines = ["", f"Data for {plan['task']}: {shape}{plural(plan['inputs'], 'input')}{constant}"]
    lines += [f"  {note}" for note in (*plan["notes"], *_warnings(plan["warnings"]))]
    if columns := list(plan["columns"].items()):
        lines += ["", "Columns", *table(columns[:COLUMNS_SHOWN])]
        if len(columns) > COLUMNS_SHOWN:
            lines.append(f"  and {len(columns) - COLUMNS_SHOWN:,} more; --json lists them all")
    counts = [[label, *each.values()] for label, each in plan["classes"].items()]
    split = [["class", *plan["split"]], *counts, ["all", *plan["split"].values()]]
    lines += [
        "",
        "Split" if plan["folds"] == 1 else f"Split, in the first of {plan['folds']} folds",
        *table(split),
    ]
    return lines
