"""The report's charts, from a frame with a row per trial."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mnist_exp.report.ranking import Ranking
from mnist_exp.spec.params import brief, show
from mnist_exp.store.history import History
from mnist_exp.store.records import Run
from mnist_exp.tasks.errors import Confusion, Residuals
from mnist_exp.text import show_score

BLUE, GREY, RED, ORANGE = "#1f6fb4", "#9aa0a8", "#c62828", "#e07b00"
STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,
}
MARKS: dict[str, dict[str, Any]] = {
    "complete": {"marker": "o", "color": BLUE, "ms": 4.5},
    "pruned": {"marker": "o", "color": GREY, "mfc": "none", "ms": 4.5},
    "diverged": {"marker": "x", "color": RED, "ms": 5},
    "winner": {"marker": "*", "color": ORANGE, "mec": "black", "mew": 0.5, "ms": 13},
}
WIDTH = 4.6  # inches: a phone shows one chart across, and a desk two
ENDED = " ended"  # a column that no param can be called
PLAIN = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1000 else f"{value:g}")


def _panel(height: float, legend: list[Line2D]) -> Any:
    """A figure's one axes. Margins are in inches: a layout engine is slower than the drawing."""
    top = 0.3 + 0.18 * max(0, math.ceil(len(legend) / 2) - 1)
    total = height + top
    figure = Figure(figsize=(WIDTH, total))
    figure.subplots_adjust(0.17, 0.5 / total, 0.97, 1 - top / total)
    if legend:
        figure.legend(handles=legend, loc="upper right", ncols=2, borderaxespad=0, labelspacing=0.3)
    return figure.subplots()


def _key(frame: pd.DataFrame) -> list[Line2D]:
    labels = {"pruned": "pruned (score when cut)", "diverged": "diverged (no score)"}
    shown = [*frame.state.unique(), *(["winner"] if frame.is_winner.any() else [])]
    return [
        Line2D([], [], ls="", label=labels.get(state, state), **marks)
        for state, marks in MARKS.items()
        if state in shown
    ]


def _log(axes: Any, which: str, values: Any, span_from: float = 8) -> None:
    if values.min() > 0 and values.max() > span_from * values.min():
        axes.set(**{f"{which}scale": "log"})
        axis = getattr(axes, f"{which}axis")
        span = values.max() / values.min()
        marks = (1, 2, 5) if span < 30 else (1, 3) if span < 200 else (1,)
        axis.set_major_locator(LogLocator(subs=marks, numticks=6))
        axis.set_major_formatter(PLAIN)
        axis.set_minor_locator(NullLocator())


def _score_axis(axes: Any, scores: Any, metric: Ranking) -> None:
    """Where errors span a wide range, a log scale of the error keeps the good trials apart."""
    axes.set_ylabel(metric.name)
    scores = np.asarray(scores, float)
    scores = scores[np.isfinite(scores)]
    if not metric.is_built_in:  # so its range is unknown
        if len(scores) and metric.goal == "minimize":
            _log(axes, "y", scores, span_from=30)
        return
    if metric.goal == "minimize":
        if len(scores):
            _log(axes, "y", scores, span_from=3)
            low, high = scores.min(), min(scores.max(), 20 * scores.min()) or 1
            margin = max(high - low, 0.01 * high) * 0.1
            axes.set_ylim(max(low - margin, 0.9 * low), high + margin)
        return
    errors = np.minimum(1 - scores, 2)  # R² has no floor
    if len(errors) and errors.max() > 5 * (errors.min() + 0.003):
        pad = 0.003  # keeps a perfect score on the axis

        def forward(score: Any) -> Any:
            return -np.log(np.maximum(1 + pad - score, 1e-9))

        axes.set_yscale("function", functions=(forward, lambda y: 1 + pad - np.exp(-y)))
        axes.set_yticks([0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 1], labels=None)
        axes.yaxis.set_major_formatter(PLAIN)
        axes.set_ylim(1 - errors.max() * 1.45, 1 + pad - (errors.min() + pad) * 0.8)
    elif len(errors):
        margin = max(np.ptp(errors), 0.01) * 0.12
        axes.set_ylim(1 - errors.max() - margin, 1 - errors.min() + margin / 2)
    else:
        axes.set_ylim(0, 1)


def _scatter(axes: Any, frame: pd.DataFrame, x: Any, metric: Ranking) -> None:
    alpha = 0.85 if len(frame) < 300 else 0.35
    for state, marks in MARKS.items():
        rows = frame.is_winner if state == "winner" else frame.state == state
        if state == "diverged":  # along the bottom edge, as they have no score
            along = {"transform": axes.get_xaxis_transform(), "scaley": False}
            axes.plot(x[rows], np.full(rows.sum(), 0.025), ls="", **marks, **along)
        else:
            axes.plot(
                x[rows], frame.score[rows], ls="", alpha=1 if state == "winner" else alpha, **marks
            )
    _score_axis(axes, frame.score, metric)


def progress(
    history: History, frame: pd.DataFrame, winner: Run | None, metric: Ranking
) -> list[Figure]:
    panels = [_panel(3.2, [])]
    if history.sweep.kind == "sweep":
        panels.insert(0, _panel(3.2, _key(frame)))
        # Training time, not the clock: a sweep may have been paused for days.
        ordered = frame.sort_values(ENDED)
        spent = ordered.seconds.cumsum()
        _scatter(panels[0], ordered, spent, metric)
        complete = ordered.score.where(ordered.state == "complete")
        best = (complete.cummax() if metric.goal == "maximize" else complete.cummin()).ffill()
        panels[0].step(spent, best, where="post", color=BLUE, lw=1.2)
        panels[0].set_xlabel("seconds of all workers (line: best so far)")
    axes, scores = panels[-1], []
    for state, colour, alpha in (
        ("pruned", GREY, 0.4),
        ("diverged", RED, 0.5),
        ("complete", BLUE, 0.6),
    ):
        runs = [run for run in history.trials() if run.state == state and run.curve]
        lines = [_curve(run, metric) for run in runs]
        faint = alpha * (1 if len(runs) < 100 else 0.3)
        axes.add_collection(LineCollection(lines, colors=colour, alpha=faint, lw=0.9))
        scores += [value for line in lines for value in line[:, 1]]
    if winner:
        own = _curve(winner, metric)
        axes.plot(
            *own.T,
            color=ORANGE,
            lw=2,
            marker="o",
            ms=2.5,
            label="the exported model" if history.sweep.data else "the winner",
        )
        axes.legend(loc="lower right" if metric.goal == "maximize" else "upper right")
        scores += list(own[:, 1])
    axes.autoscale_view()
    axes.set_xlim(left=0)
    axes.set_xlabel("epoch" if history.sweep.data else "yield")
    _score_axis(axes, scores, metric)
    return [each.figure for each in panels]


def _curve(run: Run, metric: Ranking) -> Any:
    return np.array([(point.epoch, point.values[metric.name]) for point in run.curve])


def importance(shares: dict[str, float]) -> list[Figure]:
    axes = _panel(0.6 + 0.25 * len(shares), [])
    axes.figure.subplots_adjust(left=0.38, top=0.98)
    bars = axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=BLUE, height=0.6)
    axes.bar_label(bars, fmt="{:.0%}", padding=4)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.0%}"))
    axes.set(xlabel="share of importance", xlim=(0, max(shares.values()) * 1.2))
    axes.grid(axis="y", visible=False)
    return [axes.figure]


def params(frame: pd.DataFrame, swept: list[str], metric: Ranking) -> list[Figure]:
    columns = {}
    for name in (name for name in swept if name in frame):
        if name == "hidden_sizes" and frame[name].map(lambda v: isinstance(v, tuple)).all():
            columns["hidden layers"] = frame[name].map(len)
            columns["widest layer"] = frame[name].map(lambda sizes: max(sizes, default=None))
        else:
            columns[name] = frame[name].map(lambda v: show(v) if isinstance(v, tuple) else v)
    columns = {name: values.dropna() for name, values in columns.items() if values.notna().any()}
    panels = [_panel(2.4, [] if index else _key(frame)) for index in range(len(columns))]
    for axes, (name, values) in zip(panels, columns.items(), strict=True):
        if values.map(lambda v: isinstance(v, str | bool)).any() or values.nunique() <= 5:
            order = sorted(values.unique(), key=lambda value: (isinstance(value, str), value))
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
            _scatter(axes, frame.loc[values.index], values.map(order.index) + jitter, metric)
            labels = [brief(v.item() if isinstance(v, np.generic) else v) for v in order]
            is_crowded = sum(map(len, labels)) > 34
            axes.set_xticks(range(len(order)), labels, rotation=15 * is_crowded)
            axes.set_xlim(-0.5, len(order) - 0.5)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5))
            _scatter(axes, frame.loc[values.index], values.astype(float), metric)
            _log(axes, "x", values.astype(float))
        axes.set_xlabel(name)
    return [each.figure for each in panels]


def rate_map(frame: pd.DataFrame, chance: float, metric: Ranking) -> list[Figure]:
    """No figure unless both params were swept over numbers."""
    if not {"learning_rate", "init_stddev"} <= set(frame.columns):
        return []
    frame = frame.assign(stddev=pd.to_numeric(frame.init_stddev, errors="coerce"))
    frame = frame.dropna(subset="stddev")
    if frame.stddev.nunique() < 2 or frame.learning_rate.nunique() < 2:
        return []
    best = frame.score.max() if metric.goal == "maximize" else frame.score.min()
    # As a share of the way from guessing to the best.
    reached = (frame.score - chance) / ((best - chance) or 1)
    halfway, nearly = (show_score(chance + share * (best - chance)) for share in (0.5, 0.9))
    slow = MARKS["pruned"] | {"color": BLUE, "ms": 7}
    groups: list[tuple[Any, str, dict[str, Any]]] = [
        (
            reached >= 0.9,
            f"works ({nearly} or better)",
            MARKS["complete"] | {"ms": 7},
        ),
        (reached.between(0.5, 0.9, "left"), "learns slowly", slow),
        (reached < 0.5, f"stalls (worse than {halfway})", {"marker": "s", "color": GREY}),
        (frame.state == "diverged", "diverges", MARKS["diverged"] | {"ms": 7}),
        (frame.is_winner, "winner", MARKS["winner"]),
    ]
    groups = [group for group in groups if group[0].any()]
    axes = _panel(3.4, [Line2D([], [], ls="", label=label, **marks) for _, label, marks in groups])
    for rows, _, marks in groups:
        axes.plot(frame.learning_rate[rows], frame.stddev[rows], ls="", **marks)
    axes.set(xlabel="learning_rate", ylabel="init_stddev")
    _log(axes, "x", frame.learning_rate)
    _log(axes, "y", frame.stddev)
    return [axes.figure]


def sizes(
    frame: pd.DataFrame, smallest: Run, band: tuple[float, float], metric: Ranking
) -> list[Figure]:
    ring: dict[str, Any] = {
        "marker": "o",
        "ms": 14,
        "mfc": "none",
        "color": "#2e7d32",
        "mew": 1.5,
        "ls": "",
    }
    key = [*_key(frame), Line2D([], [], label="smallest within noise", **ring)]
    axes = _panel(3.1, key)
    axes.axhspan(*band, color="#2e7d32", alpha=0.12, lw=0)
    axes.plot(smallest.size, smallest.score, **ring)
    _scatter(axes, frame, frame.weights, metric)
    axes.xaxis.set_major_formatter(PLAIN)
    _log(axes, "x", frame.weights)
    axes.set_xlabel("weights (band: within noise of the best)")
    return [axes.figure]


def residuals(points: Residuals) -> list[Figure]:
    true, predicted = np.array(points.true), np.array(points.predicted)
    left, right = _panel(3.8, []), _panel(3.8, [])
    dots = {
        "marker": "o",
        "ls": "",
        "ms": 3,
        "color": BLUE,
        "alpha": 0.6 if len(true) < 400 else 0.25,
    }
    ends = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    left.plot(ends, ends, color=GREY, lw=1)
    left.plot(true, predicted, **dots)
    left.set(xlabel="true value", ylabel="prediction", title="Predicted against true")
    right.axhline(0, color=GREY, lw=1)
    right.plot(predicted, true - predicted, **dots)
    right.set(xlabel="prediction", ylabel="true value minus prediction", title="Residuals")
    for axes, which in ((left, "x"), (left, "y"), (right, "x")):
        axes.locator_params(which, nbins=5)
        _log(axes, which, np.array(ends), span_from=30)
    return [left.figure, right.figure]


def probabilities(errors: Confusion, positive: int | None, threshold: float | None) -> list[Figure]:
    """The reliability plot and, for two classes, precision against recall."""
    panels = [_panel(3.8, []) for _ in range(1 if positive is None else 2)]
    assert errors.reliability is not None
    panels[0].plot((0, 1), (0, 1), color=GREY, lw=1)
    panels[0].plot(errors.reliability.x, errors.reliability.y, "o-", color=BLUE, ms=4)
    of_what = "the chosen class" if positive is None else "the positive class"
    panels[0].set(
        xlabel=f"probability of {of_what}", ylabel="how often it came true", title="Reliability"
    )
    if errors.precision_recall and positive is not None:
        counts = np.array(errors.counts)
        hits = counts[positive, positive]
        chosen = hits / max(1, counts[positive].sum()), hits / max(1, counts[:, positive].sum())
        label = "the decision rule" if threshold is None else f"threshold {threshold:.3g}"
        panels[1].plot(errors.precision_recall.x, errors.precision_recall.y, color=BLUE)
        panels[1].plot(*chosen, ls="", label=label, **MARKS["winner"])
        panels[1].set(xlabel="recall", ylabel="precision", title="Precision and recall")
        panels[1].set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.04))
        panels[1].legend(loc="lower left")
    return [each.figure for each in panels]


def confusion(counts: Any) -> Figure:
    """For more classes than a table can show."""
    figure = Figure(figsize=(WIDTH, 4), layout="tight")
    axes = figure.subplots()
    image = axes.imshow(
        counts / np.maximum(counts.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1
    )
    axes.set(xlabel="predicted class, by index", ylabel="true class, by index")
    axes.grid(False)
    figure.colorbar(image, label="share of the true class")
    return figure
