"""Each run's curves, as a picture and as a table.

A fresh matplotlib figure takes longer than a small trial trains. So there is one figure, its axes
take a few standard ranges whose backgrounds are kept, and only the lines are drawn per run.
"""

import io
import math
import threading
from functools import cache, lru_cache
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox
from PIL import Image

from mnist_exp.store.records import Run, Sweep
from mnist_exp.tasks.catalogue import METRICS, task_of
from mnist_exp.text import metric_words

TRAIN, VALIDATION, METRIC = "#8a8f98", "#1f6fb4", "#c2570c"
FLOORS = (0.98, 0.95, 0.9, 0.8, 0.5, 0.0)  # of an axis that ends at 1
_drawing = threading.Lock()


def files(sweep: Sweep, run: Run) -> dict[str, bytes]:
    names = list(run.curve[0].values) if run.curve else ["train_loss", "val_loss", sweep.metric]
    rows = [["examples", "epoch", *names]]
    for point in run.curve:
        values = (point.values.get(name, "") for name in names)
        rows.append([str(value) for value in (point.examples, point.epoch, *values)])
    # Only scores that share a scale share the panel.
    headline = task_of(sweep.data.inputs).usual[0]
    shares_scale = headline.goal == sweep.goal == "maximize"
    shown = dict.fromkeys([headline.name, sweep.metric] if shares_scale else [sweep.metric])
    with _drawing:
        picture = _plot(tuple(shown)).draw(run)
    return {
        "curves.csv": "".join(",".join(row) + "\n" for row in rows).encode(),
        "curves.png": picture,
    }


class _Plot:
    def __init__(self, metrics: tuple[str, ...]) -> None:
        self.metrics = metrics
        self.figure = Figure(figsize=(8.4, 3.2), dpi=100)
        self.canvas: Any = FigureCanvasAgg(self.figure)
        self.figure.subplots_adjust(left=0.085, right=0.98, bottom=0.15, top=0.88, wspace=0.25)
        self.loss, self.score = self.figure.subplots(1, 2)
        self.loss.set(yscale="log", ylabel="loss")
        self.loss.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        self.loss.yaxis.set_minor_locator(NullLocator())
        self.score.set(ylabel=metric_words(metrics[0]) if len(metrics) == 1 else "score")
        wanted = [
            ("train_loss", self.loss, TRAIN, "training loss"),
            ("val_loss", self.loss, VALIDATION, "validation loss"),
        ]
        for name, colour in zip(metrics, (VALIDATION, METRIC), strict=False):
            wanted.append((name, self.score, colour, f"validation {metric_words(name)}"))
        self.lines = {
            field: axes.plot(
                [], [], "o-", color=colour, label=label, ms=3, animated=True, clip_on=False
            )[0]
            for field, axes, colour, label in wanted
        }
        for axes in (self.loss, self.score):
            axes.set_xlabel("epoch")
            axes.grid(alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
            legend = axes.legend(loc=(0, 1.02), ncols=2, frameon=False, fontsize=9)
            for handle in legend.get_lines():
                handle.set_animated(False)
        self.background = lru_cache(maxsize=128)(self._draw_background)

    def _draw_background(self, axes: Any, x: float, low: float, high: float) -> Any:
        """One half of the figure. The halves are kept apart, so that few ranges need drawing."""
        for each in (self.loss, self.score):
            each.set_visible(each is axes)
        self.loss.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high <= 101 * low else (1,)))
        self.canvas.draw()
        whole = self.figure.bbox
        left = whole.width / 2 * (axes is self.score)
        return self.canvas.copy_from_bbox(Bbox.from_bounds(left, 0, whole.width / 2, whole.height))

    def draw(self, run: Run) -> bytes:
        epochs = [point.epoch for point in run.curve]
        values = {name: np.array([p.values[name] for p in run.curve]) for name in self.lines}
        losses = np.clip([*values["train_loss"], *values["val_loss"]] or [1], 1e-9, None)
        scores = [score for name in self.metrics for score in values[name]] or [0]
        x = _round_up(max(epochs, default=1))
        low = math.floor(math.log10(losses.min()))
        high = max(math.ceil(math.log10(losses.max())), low + 1)
        if METRICS[self.metrics[0]].goal == "maximize":
            span = next((floor for floor in FLOORS if floor <= min(scores)), -1.0), 1.0
        else:  # from 0, and a wild start must not flatten the rest
            span = 0.0, _round_up(min(max(scores), 4 * min(scores)) or 1)
        values |= {name: np.clip(values[name], *span) for name in self.metrics}
        backgrounds = []
        for axes, limits in ((self.loss, (10.0**low, 10.0**high)), (self.score, span)):
            axes.set_xlim(0, x * 1.03)
            axes.set_ylim(limits)
            backgrounds.append(self.background(axes, x, *limits))
        for background in backgrounds:
            self.canvas.restore_region(background)
        for name, line in self.lines.items():
            line.set_data(epochs, values[name])
            line.set_marker("o" if len(epochs) < 60 else "")
            self.figure.draw_artist(line)
        file = io.BytesIO()
        picture = Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")
        picture.quantize(palette=_palette(), dither=Image.Dither.NONE).save(
            file, "png", compress_level=1
        )
        return file.getvalue()


def _round_up(value: float) -> float:
    """To one digit."""
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit - 1e-9) * unit


@cache
def _plot(metrics: tuple[str, ...]) -> _Plot:
    return _Plot(metrics)


@cache
def _palette() -> Image.Image:
    """Each colour's blends with white. A palette picture encodes three times as fast."""
    inks = np.array([to_rgb(colour) for colour in ("black", TRAIN, VALIDATION, METRIC)])
    blends = 1 - np.linspace(0, 1, 16)[:, None, None] * (1 - inks)
    palette = Image.new("P", (1, 1))
    palette.putpalette((255 * blends).round().astype(np.uint8).tobytes())
    return palette
