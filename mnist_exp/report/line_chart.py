"""Small line charts side by side, drawn straight on matplotlib's renderer.

A figure with axes takes longer to draw than a small trial takes to train.
"""

import io
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, IdentityTransform
from PIL import Image

from mnist_exp.arrays import Array

GREY, BLUE, ORANGE, BLACK, GRID = "#8a8f98", "#1f6fb4", "#c2570c", "#000000", "#e4e4e4"
# In pixels, from a chart's lower left corner.
WIDTH, HEIGHT = 420, 320
LEFT, RIGHT, BOTTOM, TOP = 70, 400, 48, 282
LEGEND, TICK = 299, 5
LINE_HEIGHT, DESCENT = 20, 5
DPI = 100
MOST_DOTS = 60
_drawing = threading.Lock()  # matplotlib's fonts are not safe for threads


class Axis(NamedTuple):
    low: float
    high: float
    is_log: bool = False

    def shares(self, values: Sequence[float]) -> Array:
        """Of the way from one end to the other. Values beyond an end lie on it."""
        points = np.clip([self.low, self.high, *values], self.low, self.high)
        low, high, *found = np.log(points) if self.is_log else points
        return (np.array(found) - low) / (high - low)

    def ticks(self) -> dict[float, str]:
        locator: Any = MaxNLocator(6, steps=[1, 2, 5, 10])
        if self.is_log:
            locator = LogLocator(
                subs=(1, 2, 5) if self.high <= 101 * self.low else (1,), numticks=8
            )
        slack = 1e-9 * (self.low if self.is_log else self.high - self.low)
        values = locator.tick_values(self.low, self.high)
        inside = values[(values >= self.low - slack) & (values <= self.high + slack)].tolist()
        # With the fewest digits that tell them apart, but at least those of `:g`.
        digits = next(n for n in range(6, 18) if len({f"{v:.{n}g}" for v in inside}) == len(inside))
        return {value: f"{value:.{digits}g}" for value in inside}


class Line(NamedTuple):
    label: str
    colour: str
    values: Sequence[float]  # NaN leaves a gap


class Chart(NamedTuple):
    axis: Axis
    lines: list[Line]


def png(charts: Sequence[Chart], x_label: str, x_axis: Axis, x: Sequence[float]) -> bytes:
    picture = Image.new("P", (WIDTH * len(charts), HEIGHT))
    picture.putpalette(_palette().getpalette() or [])
    across = _across(x_axis, x)
    for index, chart in enumerate(charts):
        with _drawing:
            canvas = _canvas()
            canvas.start(x_label, x_axis, chart)
            for line in chart.lines:
                points = np.column_stack([across, _up(chart.axis, line.values)])
                canvas.draw_line(points, line.colour, dots=points if len(x) < MOST_DOTS else None)
            picture.paste(canvas.picture(), (WIDTH * index, 0))
    file = io.BytesIO()
    picture.save(file, "png", compress_level=1)
    return file.getvalue()


def _across(axis: Axis, values: Sequence[float]) -> Array:
    return LEFT + (RIGHT - LEFT) * axis.shares(values)


def _up(axis: Axis, values: Sequence[float]) -> Array:
    return BOTTOM + (TOP - BOTTOM) * axis.shares(values)


class _Canvas:
    def __init__(self) -> None:
        self.renderer: Any = RendererAgg(WIDTH, HEIGHT, DPI)
        self._frame = lru_cache(maxsize=128)(self._new_frame)

    def start(self, x_label: str, x_axis: Axis, chart: Chart) -> None:
        """With all of the chart but its lines. Runs mostly share that, so it is drawn once."""
        legend = tuple(line._replace(values=()) for line in chart.lines)
        self.renderer.restore_region(self._frame(x_label, x_axis, chart.axis, legend))

    def draw_line(self, points: Array, colour: str, dots: Array | None) -> None:
        pen = self._pen(colour, 1.5)
        self.renderer.draw_path(pen, Path(points), IdentityTransform())
        if dots is not None:
            dot = Path.unit_circle(), Affine2D().scale(1.8)
            self.renderer.draw_markers(pen, *dot, Path(dots), IdentityTransform(), to_rgb(colour))

    def picture(self) -> Image.Image:
        colours = Image.fromarray(np.asarray(self.renderer.buffer_rgba())).convert("RGB")
        return colours.quantize(palette=_palette(), dither=Image.Dither.NONE)

    def _new_frame(self, x_label: str, x_axis: Axis, y_axis: Axis, legend: Sequence[Line]) -> Any:
        np.asarray(self.renderer.buffer_rgba())[:] = 255
        for value, label in x_axis.ticks().items():
            [x] = _across(x_axis, [value])
            self._rule(GRID, (x, BOTTOM), (x, TOP))
            self._rule(BLACK, (x, BOTTOM - TICK), (x, BOTTOM))
            self._write(label, x, BOTTOM - 20, shift=0.5)
        for value, label in y_axis.ticks().items():
            [y] = _up(y_axis, [value])
            self._rule(GRID, (LEFT, y), (RIGHT, y))
            self._rule(BLACK, (LEFT - TICK, y), (LEFT, y))
            self._write(label, LEFT - 2 * TICK, y - 5, shift=1)
        self._rule(BLACK, (LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM))
        self._write(x_label, (LEFT + RIGHT) / 2, 9, shift=0.5)
        left = float(LEFT)
        for line in legend:
            sample = np.array([(left, LEGEND), (left + 24, LEGEND)])
            self.draw_line(sample, line.colour, dots=sample.mean(0, keepdims=True))
            left += 50 + self._write(line.label, left + 32, LEGEND - 4, shift=0)
        return self.renderer.copy_from_bbox(Bbox.from_bounds(0, 0, WIDTH, HEIGHT))

    def _rule(self, colour: str, *points: tuple[float, float]) -> None:
        self.renderer.draw_path(self._pen(colour, 0.8), Path(points), IdentityTransform())

    def _write(self, text: str, x: float, y: float, shift: float) -> float:
        """Moved left by the share `shift` of its width, which it returns."""
        lettering = _lettering(text)
        width = lettering.shape[1]
        self.renderer.draw_image(
            self.renderer.new_gc(), round(x - shift * width), round(y) - DESCENT, lettering
        )
        return width

    def _pen(self, colour: str, points_wide: float) -> Any:
        pen = self.renderer.new_gc()
        pen.set_foreground(colour)
        pen.set_linewidth(points_wide)
        return pen


@lru_cache(maxsize=1024)
def _lettering(text: str) -> Array:
    """Its pixels, from the lowest row up, on nothing."""
    renderer: Any = RendererAgg(WIDTH, LINE_HEIGHT, DPI)
    font = FontProperties(size=9.5)
    width = renderer.get_text_width_height_descent(text, font, ismath=False)[0]
    renderer.draw_text(renderer.new_gc(), 0, LINE_HEIGHT - DESCENT, text, font, angle=0)
    return np.array(renderer.buffer_rgba())[::-1, : round(width) + 1].copy()


@cache
def _canvas() -> _Canvas:
    return _Canvas()


@cache
def _palette() -> Image.Image:
    """Each colour's blends with white. A palette picture encodes three times as fast."""
    inks = np.array([to_rgb(colour) for colour in (BLACK, GREY, BLUE, ORANGE)])
    blends = 1 - np.linspace(0, 1, 16)[:, None, None] * (1 - inks)
    palette = Image.new("P", (1, 1))
    palette.putpalette((255 * blends).round().astype(np.uint8).tobytes())
    return palette
