"""The live display: a bar, the time left and a leaderboard. Off a terminal, plain lines."""

import sys
from itertools import accumulate
from typing import Any

from mnist_exp.progress import Progress
from mnist_exp.spec.params import brief
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import Run
from mnist_exp.store.summary import LEADERS
from mnist_exp.text import printable, show_score


def progress() -> Progress:
    return LiveProgress() if sys.stderr.isatty() else Progress()


class LiveProgress(Progress):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.live = Live(
            console=self.console, get_renderable=self._draw, transient=True, redirect_stdout=False
        )

    def note(self, text: str) -> None:
        self.console.print(printable(text), soft_wrap=True)

    def follow(self, record: Recorder, end: float | None) -> None:
        super().follow(record, end)
        self.live.start()

    def close(self) -> None:
        self.live.stop()

    def on_end(self, run: Run, line: str) -> None:
        if run.state == "failed":
            self.note(line)

    def _draw(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        if self.record is None:
            return ""
        history = self.record.snapshot()
        sweep = history.sweep
        running = [run for run in history.runs.values() if run.state == "running"]
        confirming = sum(run.kind == "confirm" for run in running)
        doing = f"confirming ({confirming} runs)" if confirming else f"{len(running)} running"
        head = Table.grid(padding=(0, 2))
        head.add_row(
            ProgressBar(sweep.trials, self.done, width=min(24, self.console.width // 5)),
            f"{self.headline()}, {doing if running else 'finishing'}",
        )
        rows = [["trial", sweep.metric, *sweep.swept]]
        for run in history.ranked()[:LEADERS]:
            values = (brief(run.params.get(name, "")) for name in sweep.swept)
            rows.append([str(run.trial), show_score(run.score or 0), *values])
        heading, *rows = _fitted(rows, self.console.width)
        board = Table(*heading, box=None, header_style="dim", pad_edge=False)
        for place, row in enumerate(rows):
            board.add_row(*row, style=None if place else "bold")
        return Group(head, board) if rows else head


def _fitted(rows: list[list[str]], width: int) -> list[list[str]]:
    """As many columns as fit whole, so that no number is cut."""
    rows = [[printable(cell) for cell in row] for row in rows]
    ends = accumulate(max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    count = max(2, sum(end - 2 <= width for end in ends))
    return [row[:count] for row in rows]
