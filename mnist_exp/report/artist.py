"""The report is drawn in a process of its own, so that no failure of it can cost a result."""

from collections.abc import Callable
from dataclasses import dataclass

from mnist_exp.errors import Error, last_line
from mnist_exp.processes.pool import ONE_THREAD, Pool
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

    def start(self) -> Pool:
        """Load the plotting libraries, ahead of need."""
        self._pool = self._pool or Pool(1, "mnist_exp.report.page", ONE_THREAD, UNUSED)
        return self._pool

    def draw(
        self, history: History, saved_model: bytes | None, note: Callable[[str], None]
    ) -> Drawing | None:
        try:
            return self.start().submit(_draw, history, saved_model).result(PATIENCE_SECONDS)
        except (Error, RuntimeError, MemoryError, OSError) as error:  # all that a pool passes on
            note(f"The report could not be drawn ({last_line(error)}). `export -o` tries again.")
            return None

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def _draw(_: object, history: History, saved_model: bytes | None) -> Drawing:
    from mnist_exp.report import page

    html, importance = page.render(history, saved_model)
    return Drawing(html.encode(), importance)
