"""The one writer of a sweep's record. What is on disk first, onlookers hear of second."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.history import History
from mnist_exp.store.records import Run, Sweep


class Ledger(History):
    def __init__(self, folder: SweepFolder, sweep: Sweep, runs: dict[str, Run]) -> None:
        super().__init__(sweep, runs)
        self.folder = folder
        self.listeners: list[Callable[[Run], None]] = []

    def save(self, run: Run, **changes: Any) -> Run:
        run = replace(run, **changes)
        self.folder.save_run(run)
        self.runs[run.key] = run
        for listener in self.listeners:
            listener(run)
        return run

    def update(self, **changes: Any) -> None:
        sweep = replace(self.sweep, **changes)
        self.folder.save_sweep(sweep)
        self.sweep = sweep

    def interrupt_runs(self) -> None:
        for run in list(self.runs.values()):
            if run.state == "running":
                self.save(run, state="interrupted")

    def snapshot(self) -> History:
        """A view that other threads may read while the sweep goes on."""
        return History(self.sweep, dict(self.runs))
