"""Follows a ledger from a thread of its own, so that training never waits for MLflow."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from mnist_exp.errors import Error, TrackingError
from mnist_exp.report.jobs import UNUSED_BY_REPORT
from mnist_exp.store.history import LEADERS, History, rank
from mnist_exp.store.ledger import Ledger
from mnist_exp.store.records import Links, Run, Sweep
from mnist_exp.tracking import jobs
from mnist_exp.tracking.target import Target

T = TypeVar("T")
HEARTBEAT_SECONDS = 10
PROGRESS_SECONDS = 4
FILES_SECONDS = 20
YOUNG_SECONDS = 1.5  # a run that ends sooner is sent once, whole
RETRY_SECONDS = 1
PATIENCE_SECONDS = 5  # at the end, for a server that does not answer
LAST_ATTEMPTS = 10  # at the end, for one that answers but keeps failing
HURRY_SECONDS = 2  # after Ctrl-C, for runs that MLflow has not heard of
JOB_SECONDS = 300
PARCEL = 100


class Publisher:
    def __init__(self, target: Target, note: Callable[[str], None]) -> None:
        self.target = target
        self.note = note
        self.helper = target.helper("mnist_exp.tracking.results", UNUSED_BY_REPORT)
        self.links = Links(target.address)
        self.failure: Exception | None = None
        self._sent: dict[str, Run] = {}
        self._last = {"progress": -math.inf, "files": -math.inf}
        self._shown: dict[str, object] = {}
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._finishing_since = self._send_until = math.inf
        self._closed = self._had_trouble = False

    def admit(self, sweep: Sweep, known: set[str]) -> None:
        """Raise if MLflow will not take the sweep. A new local database cannot refuse."""
        if self.target.address or self.target.database.exists():
            self.links = self._call(jobs.admit, sweep, known)

    def follow(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._thread.start()

    def finish(self, in_a_hurry: bool = False) -> None:
        """Send the rest; `failure` then tells if MLflow is behind. The sweep must have ended."""
        self._finishing_since = time.monotonic()
        if in_a_hurry:
            self._send_until = self._finishing_since + HURRY_SECONDS
        self._wake.set()
        self._thread.join(HURRY_SECONDS + 3 if in_a_hurry else None)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.helper.close()
        if self._thread.is_alive():
            self._thread.join()

    def _call(self, job: Callable[..., T], *args: Any) -> T:
        try:
            return self.helper.submit(job, *args).result(JOB_SECONDS)
        except TimeoutError:
            raise TrackingError(f"MLflow at {self.target} does not answer.") from None

    def _follow(self) -> None:
        last_answer, attempts = time.monotonic(), 0
        while not self._closed:
            self._wake.clear()
            is_final = self._finishing_since < math.inf
            try:
                if is_final and self._had_trouble:  # a request that timed out may have landed since
                    self._call(jobs.look_again, self.ledger.sweep)
                    last_answer, self._had_trouble = time.monotonic(), False
                is_behind = self._send_some(self.ledger.snapshot(), is_final)
            except Exception as error:  # whatever it is, training goes on and the end reports it
                if self.failure is None and not is_final and not self._closed:
                    self.note(f"{error} Training goes on; runs are sent when it is back.")
                self.failure, self._had_trouble = error, True
                waited = time.monotonic() - max(last_answer, self._finishing_since)
                attempts += is_final
                is_hopeless = waited > PATIENCE_SECONDS or attempts == LAST_ATTEMPTS
                if is_hopeless or not isinstance(error, Error | OSError):
                    return
                self._wake.wait(RETRY_SECONDS)
                continue
            if self.failure and not is_final:
                self.note("MLflow is back.")
            self.failure, last_answer, attempts = None, time.monotonic(), 0
            if not is_behind:
                if is_final:
                    return
                self._wake.wait(0.5)

    def _send_some(self, history: History, is_final: bool) -> bool:
        """One round; returns whether more is waiting."""
        sweep = history.sweep
        waiting = self._waiting(history, is_final)
        if waiting or not self.links.parent_run_id:
            self._take(self._call(jobs.send_runs, sweep, waiting[:PARCEL]), history, waiting)
            waiting = self._waiting(history, is_final)
        if is_final and waiting:
            return True
        if not is_final and sweep.state != "running":
            return False
        now, best = time.monotonic(), history.model_run()
        ended = sum(run.has_ended for run in history.runs.values())
        # The first complete trial makes a colleague's export possible, so it is not kept waiting.
        pause = FILES_SECONDS if self._shown.get("best") else 0
        files_due = now - self._last["files"] > pause and self._shown.get("files") != (
            ended if best else 0
        )
        if is_final or (files_due and sweep.kind == "sweep"):
            model_uri = self._call(jobs.send_files, sweep, self.ledger.folder)
            self._take(replace(self.links, model_uri=model_uri), history, [])
            self._last["files"] = now
            self._shown |= {"files": ended if best else 0, "best": best}
        pause = HEARTBEAT_SECONDS if self._shown.get("progress") == ended else PROGRESS_SECONDS
        if sweep.kind == "sweep" and (is_final or now - self._last["progress"] > pause):
            curve = [(run.ended or 0, score) for run, score in history.best_so_far()]
            self._call(jobs.send_progress, sweep, history.summary(self.links), curve)
            self._last["progress"], self._shown["progress"] = now, ended
        return bool(waiting)

    def _waiting(self, history: History, is_final: bool) -> list[Run]:
        """Runs that changed. Those that MLflow shows as running go first."""
        young = time.time() - YOUNG_SECONDS
        changed = [
            run
            for run in history.runs.values()
            if self._sent.get(run.uid) is not run
            and (is_final or run.state != "running" or run.started < young)
        ]

        def is_open(run: Run) -> bool:
            sent = self._sent.get(run.uid)
            return sent.state == "running" if sent else not run.has_ended

        if time.monotonic() > self._send_until:
            return list(filter(is_open, changed))
        return sorted(changed, key=is_open, reverse=True)

    def _take(self, news: Links, history: History, runs: list[Run]) -> None:
        self._sent |= {run.uid: run for run in runs if run.uid in news.run_ids}
        self.links = replace(news, run_ids=self.links.run_ids | news.run_ids)
        # On disk, only the ids that `status` may need.
        notable = [*rank(history.trials())[:LEADERS], *filter(None, [history.model_run()])]
        ids = {r.uid: self.links.run_ids[r.uid] for r in notable if r.uid in self.links.run_ids}
        stored = replace(self.links, run_ids=ids)
        if self._shown.get("links") != stored:
            self.ledger.folder.save_links(stored)
            self._shown["links"] = stored
