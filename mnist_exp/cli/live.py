"""The live display: a bar, the time left and a leaderboard. Off a terminal, plain lines."""

import sys
from typing import Any

from mnist_exp.progress import Progress
from mnist_exp.spec.params import brief
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import Run
from mnist_exp.store.summary import LEADERS
from mnist_exp.text import show_score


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
        self.console.print(text, soft_wrap=True)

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
            ProgressBar(sweep.trials, self.done, width=24),
            f"{self.headline()}, {doing if running else 'finishing'}",
        )
        board = Table("trial", sweep.metric, *sweep.swept, box=None, header_style="dim")
        for place, run in enumerate(history.ranked()[:LEADERS]):
            values = (brief(run.params.get(name, "")) for name in sweep.swept)
            board.add_row(
                str(run.trial), show_score(run.score or 0), *values, style=None if place else "bold"
            )
        return Group(head, board) if board.row_count else head
