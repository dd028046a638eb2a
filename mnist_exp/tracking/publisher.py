"""Follows the record from a thread of its own, so that training never waits for MLflow."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec.structs import replace

from mnist_exp.errors import Error, TrackingError
from mnist_exp.store.history import History, Standing
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import Links, Run
from mnist_exp.store.summary import LEADERS, summarise
from mnist_exp.tracking import jobs
from mnist_exp.tracking.target import HEARTBEAT_SECONDS, Target

T = TypeVar("T")
PROGRESS_SECONDS = 4
FILES_SECONDS = 20
YOUNG_SECONDS = 1.5  # a run that ends sooner is sent once, whole
RETRY_SECONDS = 1
PATIENCE_SECONDS = 5  # at the end, for a server that does not answer
LAST_ATTEMPTS = 10  # at the end, for one that answers but keeps failing
HURRY_SECONDS = 2  # after Ctrl-C, for runs that MLflow has not heard of
JOB_SECONDS = 300
RUNS_AT_A_TIME = 100
UNUSED = ("sklearn", "scipy")  # MLflow imports these if it finds them


@dataclass
class _Sending:
    """When something was last sent, and how many runs had ended by then."""

    time: float = -math.inf
    ended: int | None = None


class Publisher:
    def __init__(self, target: Target, note: Callable[[str], None]) -> None:
        self.target = target
        self.note = note
        self.links = Links(target.address)
        self.failure: Exception | None = None
        self._helper = target.helper("mnist_exp.tracking.results", UNUSED)
        self._sent: dict[str, Run] = {}
        self._sent_standings: dict[str, Standing | None] = {}
        self._files, self._progress = _Sending(), _Sending()
        self._stored_links: Links | None = None
        self._seconds_a_run = 0.0
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._finishing_since = self._send_until = math.inf
        self._closed = self._had_trouble = False

    def connect(self, record: Recorder, stored_runs: Mapping[str, Run]) -> None:
        """Raise if MLflow will not take the sweep. A new local database cannot refuse."""
        if not (self.target.address or self.target.database.exists()):
            return
        uids = {key: run.uid for key, run in stored_runs.items()}
        self.links = self._call(jobs.connect, record.sweep, uids)
        stored = record.folder.links()
        is_same = (stored.uri, stored.experiment_id) == (self.links.uri, self.links.experiment_id)
        if record.result and is_same:  # the result stands, and so does its model
            self.links = replace(stored, predictor=stored.predictor or record.result.digest)

    def follow(self, record: Recorder) -> None:
        self.record = record
        self._store_links(record)
        if record.sweep.data:  # while the workers load
            self._helper.submit(jobs.warm_up)
        self._thread.start()

    def seconds_behind(self) -> float:
        """How long the runs that MLflow lacks will take, at the pace so far."""
        waiting = 0 if self.failure else len(self.record.runs) - len(self._sent)
        return waiting * self._seconds_a_run

    def lower_priority(self) -> None:
        self._helper.lower_priority()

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
        self._helper.close()
        if self._thread.is_alive():
            self._thread.join()

    def _call(self, job: Callable[..., T], *args: Any) -> T:
        try:
            return self._helper.submit(job, *args).result(JOB_SECONDS)
        except TimeoutError:
            raise TrackingError(f"MLflow at {self.target} does not answer.") from None

    def _follow(self) -> None:
        last_answer, attempts = time.monotonic(), 0
        while not self._closed:
            self._wake.clear()
            is_final = self._finishing_since < math.inf
            try:
                if is_final and self._had_trouble:  # a request that timed out may have landed since
                    self._call(jobs.look_again, self.record.sweep)
                    last_answer, self._had_trouble = time.monotonic(), False
                is_behind = self._send_some(self.record.snapshot(), is_final)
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
        standings = history.standings()
        waiting = self._waiting(history, standings, is_final)
        if waiting or not self._sent:
            self._send_runs(history, standings, waiting[:RUNS_AT_A_TIME])
            waiting = self._waiting(history, standings, is_final)
        if is_final and waiting:
            return True
        is_sweep = history.sweep.kind == "sweep"
        if not is_final and (history.sweep.state != "running" or not is_sweep):
            return bool(waiting)
        ended = sum(run.has_ended for run in history.runs.values())
        exportable = ended if history.model_run() else 0
        # The first complete trial makes a colleague's export possible, so it is not kept waiting.
        pause = FILES_SECONDS if self._files.ended else 0
        if is_final or (self._files.ended != exportable and _since(self._files) > pause):
            if is_final and is_sweep and self.target.is_server:  # should the large files fail
                self._send_progress(history, ended)
            uri, predictor = self._call(jobs.send_files, history.sweep, self.record.folder)
            self.links = replace(self.links, model_uri=uri, predictor=predictor)
            self._store_links(history)
            self._files = _Sending(time.monotonic(), exportable)
        pause = HEARTBEAT_SECONDS if self._progress.ended == ended else PROGRESS_SECONDS
        if is_sweep and (is_final or _since(self._progress) > pause):
            self._send_progress(history, ended)
        return bool(waiting)

    def _send_progress(self, history: History, ended: int) -> None:
        curve = [(run.ended or 0, score) for run, score in history.best_so_far()]
        self._call(jobs.send_progress, history.sweep, summarise(history, self.links), curve)
        self._progress = _Sending(time.monotonic(), ended)

    def _waiting(
        self, history: History, standings: dict[str, Standing], is_final: bool
    ) -> list[Run]:
        """Runs that changed. Those that MLflow shows as running go first."""
        young = time.time() - YOUNG_SECONDS
        changed = [
            run
            for run in history.runs.values()
            if (
                self._sent.get(run.uid) is not run
                or self._sent_standings[run.uid] != standings.get(run.key)
            )
            and (is_final or run.state != "running" or run.started < young)
        ]

        def is_open(run: Run) -> bool:
            sent = self._sent.get(run.uid)
            return sent.state == "running" if sent else not run.has_ended

        if time.monotonic() > self._send_until:
            return list(filter(is_open, changed))
        return sorted(changed, key=is_open, reverse=True)

    def _send_runs(self, history: History, standings: dict[str, Standing], runs: list[Run]) -> None:
        began, is_warm = time.monotonic(), bool(self._sent)
        news = self._call(jobs.send_runs, history.sweep, runs, standings)
        if is_warm and news.run_ids:
            pace = (time.monotonic() - began) / len(news.run_ids)
            self._seconds_a_run += 0.3 * (pace - self._seconds_a_run)
        for run in (run for run in runs if run.uid in news.run_ids):
            self._sent[run.uid], self._sent_standings[run.uid] = run, standings.get(run.key)
        self.links = replace(
            self.links,
            experiment_id=news.experiment_id,
            parent_run_id=news.parent_run_id,
            run_ids=self.links.run_ids | news.run_ids,
        )
        self._store_links(history)

    def _store_links(self, history: History) -> None:
        """On disk, only the ids that `status` may need."""
        notable = [*history.ranked()[:LEADERS], *filter(None, [history.model_run()])]
        ids = {r.uid: self.links.run_ids[r.uid] for r in notable if r.uid in self.links.run_ids}
        links = replace(self.links, run_ids=ids)
        if links != self._stored_links:
            self.record.folder.save_links(links)
            self._stored_links = links


def _since(sending: _Sending) -> float:
    return time.monotonic() - sending.time
