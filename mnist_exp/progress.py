"""Progress as plain lines on stderr. The command line draws a live display on top of this."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mnist_exp.spec.params import describe
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import Run
from mnist_exp.text import out_of, printable, show_score

WAITING_SECONDS = 5


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.record: Recorder | None = None
        self.done = self._done_before = 0
        self.best: float | None = None
        self._first_end: float | None = None
        self._ended: set[str] = set()
        self._faults: set[str] = set()

    def note(self, text: str) -> None:
        if not self.quiet:
            with suppress(BrokenPipeError):  # nobody reads it any more, and the sweep goes on
                print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """A line every few seconds, for work that has no steps to count."""
        done, began = threading.Event(), time.monotonic()

        def tick() -> None:
            while not done.wait(WAITING_SECONDS):
                self.note(f"{what} ({time.monotonic() - began:.0f} s)")

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def follow(self, record: Recorder, end: float | None) -> None:
        """`end` is that of `timeout`, on the monotonic clock."""
        self.record = record
        self._deadline = end or math.inf
        trials = record.trials()
        self._ended = {run.key for run in record.runs.values() if run.has_ended}
        self.done = self._done_before = sum(run.has_ended for run in trials)
        self.best = next((run.score for run in record.ranked()), None)
        record.listeners.append(self._on_change)

    def close(self) -> None:
        """Plain lines leave nothing to clear away."""

    def seconds_left(self) -> float | None:
        """For the trials, at the pace since the first one ended."""
        assert self.record is not None
        trials, until_deadline = self.record.sweep.trials, max(0, self._deadline - time.monotonic())
        if trials is None:
            return until_deadline
        measured = self.done - self._done_before - 1
        if self._first_end is None or measured < 2 or self.done >= trials:
            return None
        pace = (time.monotonic() - self._first_end) / measured
        return min(pace * (trials - self.done), until_deadline)

    def headline(self) -> str:
        assert self.record is not None
        left = self.seconds_left()
        parts = [f"{out_of(self.done, self.record.sweep.trials)} done"]
        parts += [] if self.best is None else [f"best {show_score(self.best)}"]
        parts += [] if left is None else [f"about {left // 60:.0f}:{left % 60 // 1:02.0f} left"]
        return ", ".join(parts)

    def on_end(self, run: Run, line: str) -> None:
        self.note(line)

    def _on_change(self, run: Run) -> None:
        if run.state == "running" and run.key in self._ended:  # a pruned trial goes on after all
            self._ended.remove(run.key)
            self.done -= 1
        if not run.has_ended or run.key in self._ended:
            return
        assert self.record is not None
        self._ended.add(run.key)
        if run.kind != "confirm":
            self.done += 1
            self._first_end = self._first_end or time.monotonic()
            if run.outcome:
                scores = [run.outcome.score, *([] if self.best is None else [self.best])]
                self.best = min(scores, key=self.record.badness)
        who = {
            "trial": f"trial {run.trial}",
            "confirm": f"confirming trial {run.trial}, seed {run.seed}",
            "train": f"seed {run.seed}",
        }[run.kind]
        result = f"({run.reason})" if run.score is None else show_score(run.score)
        params = describe(run.config, self.record.sweep.swept) if run.kind == "trial" else ""
        self.on_end(run, f"[{self.headline()}] {who} {run.state} {result}  {params}".rstrip())
        place = run.traceback.rpartition("\n  File ")[2].partition("\n")[0]
        if run.traceback and place not in self._faults:  # once for each line that raises
            self._faults.add(place)
            self.note(run.traceback)
