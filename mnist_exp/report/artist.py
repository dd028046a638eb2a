"""The report is drawn in a process of its own, so that no failure of it can cost a result."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import reduce
from typing import get_args

from mnist_exp.errors import Error, last_line
from mnist_exp.processes.pool import ONE_THREAD, Pool
from mnist_exp.report.sketch import Part, Sketch
from mnist_exp.store.history import History

# Optuna's importance module loads these if it can, for a second, though PED-ANOVA needs neither.
UNUSED = ("sklearn", "scipy")
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Drawing:
    page: bytes
    importance: dict[str, float]


class Artist:
    def __init__(self) -> None:
        self._pool: Pool | None = None
        self._sketches: dict[Part, Future[Sketch]] = {}

    def start(self) -> Pool:
        """Load the plotting libraries, ahead of need."""
        self._pool = self._pool or Pool(2, "mnist_exp.report.page", ONE_THREAD, UNUSED)
        return self._pool

    def begin(self, history: History) -> None:
        """With the charts that need only the winner, and not its model or its test."""
        self._sketch(("search", "params"), history, has_model=False)

    def draw(
        self, history: History, saved_model: bytes | None, note: Callable[[str], None]
    ) -> Drawing | None:
        try:
            self._sketch(get_args(Part), history, has_model=bool(saved_model))
            parts = (each.result(PATIENCE_SECONDS) for each in self._sketches.values())
            drawing = self.start().submit(_draw, history, saved_model, reduce(Sketch.merged, parts))
            return drawing.result(PATIENCE_SECONDS)
        except (Error, RuntimeError, MemoryError, OSError) as error:  # all that a pool passes on
            note(f"The report could not be drawn ({last_line(error)}). `export -o` tries again.")
            return None

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _sketch(self, parts: Iterable[Part], history: History, has_model: bool) -> None:
        for part in (part for part in parts if part not in self._sketches):
            self._sketches[part] = self.start().submit(_sketch, part, history, has_model)


def _sketch(_: object, part: Part, history: History, has_model: bool) -> Sketch:
    from mnist_exp.report import charts

    return charts.sketch(part, history, has_model)


def _draw(_: object, history: History, saved_model: bytes | None, sketched: Sketch) -> Drawing:
    from mnist_exp.report import page

    return Drawing(page.render(history, saved_model, sketched).encode(), sketched.importance)
