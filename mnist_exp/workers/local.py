"""Workers that are processes on this machine."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec.structs import replace

from mnist_exp import machine
from mnist_exp.errors import TimedOut
from mnist_exp.processes.pool import Pool
from mnist_exp.trainers.protocol import Environment, Leg, State, Trainer
from mnist_exp.trainers.reports import LONGEST_LOG, LegReport

T = TypeVar("T")
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
MOST_GROWTH = 200 * 2**20  # each Keras model leaves some memory behind, and users' code may
# Dask's worker has glibc return freed blocks at once, which makes training over twice as slow.
KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


class LocalWorkers(Pool):
    def __init__(self, size: int, environment: Environment) -> None:
        self.environment = environment
        self.keeps_order = not environment.runs_own_code  # whose cost no model predicts
        defaults = dict(environment.defaults)
        if environment.runs_own_code:
            defaults |= dict.fromkeys(THREAD_COUNTS, str(max(1, machine.usable_cores() // size)))
        variables = {name: value for name, value in defaults.items() if name not in os.environ}
        variables |= KEEP_FREED_MEMORY | dict(environment.variables)
        super().__init__(size, environment.preload, variables, environment.hidden)

    def count(self) -> int:
        return self.size

    def use_at_most(self, count: int) -> None:
        """Before any leg."""
        self._threads.shutdown()
        for slot in list(self._workers):
            self._end(slot)
        self.size = min(self.size, count)
        self._threads = ThreadPoolExecutor(self.size)

    def platform(self) -> dict[str, str]:
        return machine.training_platform()

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        slot = 0 if self.environment.holds_runs else None
        return self._threads.submit(self.call, function, *args, slot=slot)

    def submit_leg(self, leg: Leg, state: State) -> Future[tuple[LegReport, State]]:
        return self._threads.submit(self.run_leg, leg, state)

    def run_leg(self, leg: Leg, state: State) -> tuple[LegReport, State]:
        if not (self.environment.runs_own_code or leg.seconds):
            return self.call(_run_leg, leg, state)
        slot = leg.slot if self.environment.holds_runs else None
        if state is None or not self.environment.holds_runs:
            self.renew_if_grown(slot, MOST_GROWTH)
        if leg.seconds:  # a new worker's imports are not the trial's time
            self.call(_load, slot=slot)
        # The log is a file of ours, so that it outlasts a worker that must be ended.
        with tempfile.NamedTemporaryFile() as log:
            began = time.monotonic()
            try:
                job = _run_logged_leg, leg, state, log.name
                report, state = self.call(*job, slot=slot, seconds=leg.seconds)
            except TimedOut:
                reason = "it ran past `trial_timeout`"
                report, state = LegReport([], time.monotonic() - began, failed=reason), None
            log.seek(max(0, os.fstat(log.fileno()).st_size - LONGEST_LOG))
            return replace(report, log=log.read().decode(errors="replace")), state

    def fetch(self, state: State) -> State:
        return state

    def check(self) -> None:
        """A dead process fails its own job, so there is nothing to watch."""


def _load(trainer: Trainer) -> None:
    trainer.load()


def _run_leg(trainer: Trainer, leg: Leg, state: State) -> tuple[LegReport, State]:
    return trainer.run_leg(leg, state)


def _run_logged_leg(trainer: Trainer, leg: Leg, state: State, path: str) -> tuple[LegReport, State]:
    """By descriptor, which takes in what compiled libraries and child processes print too."""
    log = os.open(path, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    os.close(log)
    return trainer.run_leg(leg, state)
