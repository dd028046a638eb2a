"""Each run's curves, as a picture and as a table.

A fresh matplotlib figure takes longer than a small trial trains. So there is one figure, its axes
take a few standard ranges whose backgrounds are kept, and only the lines are drawn per run.
"""

import io
import math
import threading
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox
from PIL import Image

from mnist_exp.exports.tables import write_csv
from mnist_exp.report.ranking import Ranking
from mnist_exp.store.records import Run, Sweep
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.text import metric_words

TRAIN, VALIDATION, METRIC = "#8a8f98", "#1f6fb4", "#c2570c"
FLOORS = (0.98, 0.95, 0.9, 0.8, 0.5, 0.0)  # of an axis that ends at 1
LOSSES = ("train_loss", "val_loss")
_drawing = threading.Lock()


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
    with _drawing:
        picture = _plot(_panels(sweep, names), is_own=not sweep.data).draw(run)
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


class _Plot:
    def __init__(self, panels: tuple[_Panel, ...], is_own: bool) -> None:
        """`is_own`: the names are an objective's."""
        self.figure = Figure(figsize=(4.2 * len(panels), 3.2), dpi=100)
        self.canvas: Any = FigureCanvasAgg(self.figure)
        left = 0.17 / len(panels)
        self.figure.subplots_adjust(left=left, right=0.98, bottom=0.15, top=0.88, wspace=0.25)
        self.panels = dict(
            zip(self.figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True)
        )
        self.lines: list[tuple[Any, str, Any]] = []
        for axes, panel in self.panels.items():
            colours = (TRAIN, VALIDATION) if panel.names == LOSSES else (VALIDATION, METRIC)
            for name, colour in zip(panel.names, colours, strict=False):
                label = (
                    "training loss" if name == "train_loss" else f"validation {metric_words(name)}"
                )
                style = {"color": colour, "ms": 3, "animated": True, "clip_on": False}
                line = axes.plot([], [], "o-", label=f" {name}" if is_own else label, **style)[0]
                self.lines.append((axes, name, line))
            if panel.axis == "log":
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                axes.yaxis.set_minor_locator(NullLocator())
            axes.set_xlabel("yield" if is_own else "epoch")
            axes.grid(alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
            legend = axes.legend(loc=(0, 1.02), ncols=2, frameon=False, fontsize=9)
            for handle, text in zip(legend.get_lines(), legend.get_texts(), strict=True):
                handle.set_animated(False)
                text.set_parse_math(False)
        self.background = lru_cache(maxsize=128)(self._draw_background)

    def _draw_background(self, axes: Any, x: float, low: float, high: float) -> Any:
        """One panel's part of the figure. They are kept apart, so that few ranges need drawing."""
        for each in self.panels:
            each.set_visible(each is axes)
        if self.panels[axes].axis == "log":
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high <= 101 * low else (1,)))
        self.canvas.draw()
        width, height = self.figure.bbox.width / len(self.panels), self.figure.bbox.height
        left = width * list(self.panels).index(axes)
        return self.canvas.copy_from_bbox(Bbox.from_bounds(left, 0, width, height))

    def draw(self, run: Run) -> bytes:
        epochs = [point.epoch for point in run.curve]
        x, backgrounds = _round_up(max(epochs, default=1)), []
        for axes, panel in self.panels.items():
            values = [p.values[name] for p in run.curve for name in panel.names if name in p.values]
            limits = _limits(panel, values)
            axes.set(xlim=(0, x * 1.03), ylim=limits)
            backgrounds.append(self.background(axes, x, *limits))
        for background in backgrounds:
            self.canvas.restore_region(background)
        for axes, name, line in self.lines:
            found = [point.values.get(name, math.nan) for point in run.curve]
            line.set_data(epochs, np.clip(found, *axes.get_ylim()))
            line.set_marker("o" if len(epochs) < 60 else "")
            self.figure.draw_artist(line)
        file = io.BytesIO()
        picture = Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")
        picture.quantize(palette=_palette(), dither=Image.Dither.NONE).save(
            file, "png", compress_level=1
        )
        return file.getvalue()


def _limits(panel: _Panel, values: list[float]) -> tuple[float, float]:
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


@cache
def _plot(panels: tuple[_Panel, ...], is_own: bool) -> _Plot:
    return _Plot(panels, is_own)


@cache
def _palette() -> Image.Image:
    """Each colour's blends with white. A palette picture encodes three times as fast."""
    inks = np.array([to_rgb(colour) for colour in ("black", TRAIN, VALIDATION, METRIC)])
    blends = 1 - np.linspace(0, 1, 16)[:, None, None] * (1 - inks)
    palette = Image.new("P", (1, 1))
    palette.putpalette((255 * blends).round().astype(np.uint8).tobytes())
    return palette
