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

from mnist_exp.store.records import Run

TRAIN, VALIDATION, METRIC = "#8a8f98", "#1f6fb4", "#c2570c"
FLOORS = (0.98, 0.95, 0.9, 0.8, 0.5, 0.0)  # of the accuracy axis
_drawing = threading.Lock()


def files(run: Run, metric: str) -> dict[str, bytes]:
    names = ["examples", "epoch", "train_loss", "val_loss", "val_accuracy"]
    fields = names + (["score"] if metric != "val_accuracy" else [])
    rows = [[*names, metric][: len(fields)]]
    rows += [[str(getattr(point, field)) for field in fields] for point in run.curve]
    with _drawing:
        picture = _plot(metric).draw(run)
    return {
        "curves.csv": "".join(",".join(row) + "\n" for row in rows).encode(),
        "curves.png": picture,
    }


class _Plot:
    def __init__(self, metric: str) -> None:
        self.figure = Figure(figsize=(8.4, 3.2), dpi=100)
        self.canvas: Any = FigureCanvasAgg(self.figure)
        self.figure.subplots_adjust(left=0.085, right=0.98, bottom=0.15, top=0.88, wspace=0.25)
        self.loss, self.score = self.figure.subplots(1, 2)
        self.loss.set(yscale="log", ylabel="loss")
        self.loss.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        self.loss.yaxis.set_minor_locator(NullLocator())
        self.score.set(ylabel="validation score" if metric != "val_accuracy" else "accuracy")
        wanted = [
            ("train_loss", self.loss, TRAIN, "training loss"),
            ("val_loss", self.loss, VALIDATION, "validation loss"),
            ("val_accuracy", self.score, VALIDATION, "validation accuracy"),
        ]
        if metric != "val_accuracy":
            wanted.append(("score", self.score, METRIC, metric[4:].replace("_", " ")))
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
        values = {name: np.array([getattr(p, name) for p in run.curve]) for name in self.lines}
        losses = np.clip([*values["train_loss"], *values["val_loss"]] or [1], 1e-9, None)
        scores = [*values["val_accuracy"], *values.get("score", ())] or [0]
        last = max(epochs, default=1)
        unit = 10.0 ** math.floor(math.log10(last))
        x = math.ceil(last / unit - 1e-9) * unit
        low = math.floor(math.log10(losses.min()))
        high = max(math.ceil(math.log10(losses.max())), low + 1)
        floor = next(floor for floor in FLOORS if floor <= min(scores))
        backgrounds = []
        for axes, limits in ((self.loss, (10.0**low, 10.0**high)), (self.score, (floor, 1.0))):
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


@cache
def _plot(metric: str) -> _Plot:
    return _Plot(metric)


@cache
def _palette() -> Image.Image:
    """Each colour's blends with white. A palette picture encodes three times as fast."""
    inks = np.array([to_rgb(colour) for colour in ("black", TRAIN, VALIDATION, METRIC)])
    blends = 1 - np.linspace(0, 1, 16)[:, None, None] * (1 - inks)
    palette = Image.new("P", (1, 1))
    palette.putpalette((255 * blends).round().astype(np.uint8).tobytes())
    return palette
