"""Each run's curves, as a picture and as a table."""

import io
import math
from typing import Literal, NamedTuple

import numpy as np

from mnist_exp.exports.tables import write_csv
from mnist_exp.report import line_chart
from mnist_exp.report.line_chart import BLUE, GREY, ORANGE, Axis, Chart, Line
from mnist_exp.report.ranking import Ranking
from mnist_exp.store.records import Run, Sweep
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.text import metric_words

FLOORS = (0.98, 0.95, 0.9, 0.8, 0.5, 0.0)  # of an axis that ends at 1
LOSSES = ("train_loss", "val_loss")


class _Panel(NamedTuple):
    names: tuple[str, ...]
    axis: Literal["log", "to one", "from zero", "free"]


def files(sweep: Sweep, run: Run) -> dict[str, bytes]:
    if not sweep.data and len(run.curve) < 2:
        return {}  # a function that returns its score has no curve
    names = list(dict.fromkeys(name for point in run.curve for name in point.values))
    rows = [["examples", "epoch", *(names or ["train_loss", "val_loss", sweep.metric])]]
    for point in run.curve:
        values = (point.values.get(name, "") for name in names)
        rows.append([str(value) for value in (point.examples, point.epoch, *values)])
    table = io.StringIO()
    write_csv(table, rows)
    epochs = [point.epoch for point in run.curve]
    charts = [_chart(panel, run, is_own=not sweep.data) for panel in _panels(sweep, names)]
    x_axis = Axis(0, _round_up(max(epochs, default=1)))
    picture = line_chart.png(charts, "epoch" if sweep.data else "yield", x_axis, epochs)
    return {"curves.csv": table.getvalue().encode(), "curves.png": picture}


def _panels(sweep: Sweep, names: list[str]) -> tuple[_Panel, ...]:
    """Only scores that share a scale share a panel."""
    if not sweep.data:
        others = sorted((n for n in names if n != sweep.metric), key=lambda n: "loss" not in n)
        return tuple(_Panel((name,), "free") for name in (*others[:1], sweep.metric))
    losses, headline = _Panel(LOSSES, "log"), task_of(sweep.data.inputs).usual[0]
    if not Ranking.of(sweep).is_built_in:
        return losses, _Panel((sweep.metric,), "free")
    if sweep.goal == "minimize":
        return losses, _Panel((sweep.metric,), "from zero")
    shown = [headline.name] * (headline.goal == "maximize") + [sweep.metric]
    return losses, _Panel(tuple(dict.fromkeys(shown)), "to one")


def _chart(panel: _Panel, run: Run, is_own: bool) -> Chart:
    """`is_own`: the names are an objective's."""
    lines, colours = [], (GREY, BLUE) if panel.names == LOSSES else (BLUE, ORANGE)
    for name, colour in zip(panel.names, colours, strict=False):
        label = "training loss" if name == "train_loss" else f"validation {metric_words(name)}"
        values = [point.values.get(name, math.nan) for point in run.curve]
        lines.append(Line(name if is_own else label, colour, values))
    known = [value for line in lines for value in line.values if not math.isnan(value)]
    return Chart(Axis(*_limits(panel, known), is_log=panel.axis == "log"), lines)


def _limits(panel: _Panel, values: list[float]) -> tuple[float, float]:
    """Round ones, so that runs are easy to compare."""
    least, greatest = (float(np.clip(end(values or [1]), -1e300, 1e300)) for end in (min, max))
    if panel.axis == "log":
        low = math.floor(math.log10(max(least, 1e-9)))
        return 10.0**low, 10.0 ** max(math.ceil(math.log10(max(greatest, 1e-9))), low + 1)
    if panel.axis == "to one":
        return next((floor for floor in FLOORS if floor <= least), -1.0), 1.0
    if panel.axis == "from zero":  # a wild start must not flatten the rest
        return 0.0, _round_up(min(greatest, 4 * least) or 1)
    span = max(greatest - least, abs(greatest) * 1e-6, 1e-30)
    unit = 10.0 ** math.floor(math.log10(span))
    return math.floor(least / unit) * unit, (math.floor(greatest / unit) + 1) * unit


def _round_up(value: float) -> float:
    """To one digit."""
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit - 1e-9) * unit
