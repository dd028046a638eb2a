"""The one writer of a sweep's record. What is on disk first, onlookers hear of second."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec.structs import replace

from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.history import History
from mnist_exp.store.records import Result, Run, Sweep


class Recorder(History):
    def __init__(
        self, folder: SweepFolder, sweep: Sweep, runs: dict[str, Run], result: Result | None = None
    ) -> None:
        super().__init__(sweep, runs, result)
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
        numbered = max((run.trial + 1 for run in self.runs.values()), default=0)
        sweep = replace(self.sweep, numbered=numbered, **changes)
        self.folder.save_sweep(sweep)
        self.sweep = sweep

    def publish(self, result: Result, files: Mapping[str, bytes]) -> None:
        self.result = self.folder.publish(result, files, self.result)
        self.update(state="complete")

    def keep_weights(self, keys: Collection[str]) -> None:
        """And those of the standing result."""
        self.folder.keep_weights([*keys, *([self.result.weights_key] if self.result else [])])

    def snapshot(self) -> History:
        """A view that other threads may read while the sweep goes on."""
        return History(self.sweep, dict(self.runs), self.result)
