"""Drives runs leg by leg, records what each leg brings, and decides what a failure means."""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from msgspec.structs import replace

from mnist_exp.data.dataset import Array, Dataset
from mnist_exp.errors import Error, WorkerLost
from mnist_exp.search.workers import Workers
from mnist_exp.spec.params import Config
from mnist_exp.store.files import write_atomically
from mnist_exp.store.ledger import Ledger
from mnist_exp.store.records import Run, RunKind
from mnist_exp.training.jobs import Leg, LegReport
from mnist_exp.training.model import Model
from mnist_exp.training.plan import Plan

T = TypeVar("T")
ATTEMPTS = 3
LEGS_PER_WORKER = 2  # one at work and one waiting, so that no worker waits for a decision
LEG_SECONDS = 3  # by the cost model: bounds what a lost worker costs, and keeps curves live
LOST = f"its worker died {ATTEMPTS} times, most likely for lack of memory"


@dataclass(eq=False)
class _Flight:
    run: Run
    plan: Plan
    rungs: dict[int, int]  # step -> level
    step: int = 0
    state: Any = None
    stop: int = 0
    due: float = 0  # when the cost model says that the leg ends
    losses: int = 0
    future: Future[tuple[LegReport, Any]] | None = None


class Runner:
    def __init__(self, ledger: Ledger, data: Dataset, workers: Workers) -> None:
        self.ledger = ledger
        self.data = data
        self.workers = workers
        self.flights: dict[str, _Flight] = {}
        self._arrivals: SimpleQueue[_Flight] = SimpleQueue()
        self._now = 0.0
        self._free_at = [0.0] * workers.count()

    def has_room(self) -> bool:
        return len(self.flights) < LEGS_PER_WORKER * self.workers.count()

    def is_behind(self) -> bool:
        """Whether results arrive faster than they are taken, so that workers will run dry."""
        return self._arrivals.qsize() > 4 + self.workers.count() // 8

    def new_run(self, kind: RunKind, trial: int, seed: int, config: Config) -> Run:
        weights = Plan.of(config, self.data).weights
        return Run(kind, trial, seed, dict(config), uuid.uuid4().hex, weights, time.time())

    def start(self, run: Run, min_epochs: float | None = None) -> None:
        """Train from the first step. With `min_epochs`, stop at each rung for a verdict.

        A run that was interrupted retraces its recorded curve, and is not judged again on it.
        """
        plan = Plan.of(run.config, self.data)
        rungs = {} if min_epochs is None else plan.rungs(min_epochs)
        flight = _Flight(self.ledger.save(run, state="running", reason=""), plan, rungs)
        self.flights[run.key] = flight
        self._next_leg(flight)

    def advance(
        self, goes_on: Callable[[Run, int], bool], keeps_weights: Callable[[Run], bool]
    ) -> Run | None:
        """Take one leg's result. Returns the run if that ended it."""
        flight = self._next_flight()
        assert flight.future is not None
        try:
            report, flight.state = flight.future.result()
        except WorkerLost:
            flight.losses += 1
            if flight.losses < ATTEMPTS:
                self._send(flight)
                return None
            return self._end(flight, state="failed", reason=LOST)
        except MemoryError:
            return self._end(flight, state="failed", reason="it ran out of memory")

        run, flight.step, flight.losses = flight.run, flight.stop, 0
        known = run.curve[-1].step if run.curve else 0
        curve = run.curve + [point for point in report.points if point.step > known]
        flight.run = run = replace(run, curve=curve, seconds=run.seconds + report.seconds)
        if report.diverged:
            return self._end(flight, state="diverged", reason=report.diverged)
        if report.outcome:
            flight.run = run = replace(run, outcome=report.outcome)
            if keeps_weights(run):
                self._save_weights(run, self.workers.weights(flight.state))
            return self._end(flight, state="complete")
        level = flight.rungs.get(flight.step)
        if level is not None and level not in run.rungs:
            flight.run = replace(run, rungs=run.rungs | {level: report.points[-1].score})
            if not goes_on(flight.run, level):
                return self._end(flight, state="pruned")
        self._next_leg(flight)
        if not self.is_behind():  # only onlookers need this; an interrupted run starts over anyway
            self.ledger.save(flight.run)
        return None

    def model(self, run: Run) -> Model:
        """A complete run's network. Weights that were let go are trained again from the seed."""
        path = self.ledger.folder.weights_path(run.key)
        if not path.exists():
            leg = Leg(
                run.config, run.seed, self.ledger.sweep.metric, Plan.of(run.config, self.data).steps
            )
            report, state = self.insist(lambda: self.workers.submit_leg(leg, None))
            if report.outcome is None:
                raise Error(f"Trial {run.trial} diverged when it was trained again here.")
            self._save_weights(run, self.workers.weights(state))
            self.ledger.save(run, outcome=report.outcome)  # another processor rounds otherwise
        return Model.from_bytes(path.read_bytes())

    def insist(self, submit: Callable[[], Future[T]], sent: Future[T] | None = None) -> T:
        """The result of a job, sent again if its worker dies."""
        for attempt in range(ATTEMPTS):
            future = sent if sent and not attempt else submit()
            try:
                while True:
                    try:
                        return future.result(timeout=1)
                    except TimeoutError:
                        self.workers.check()
            except WorkerLost:
                continue
        raise Error(f"The winner could not be finished: {LOST}. Free some and run this again.")

    def _save_weights(self, run: Run, weights: list[Array]) -> None:
        model = Model.of(weights, self.data, run.config["scaling"])
        write_atomically(self.ledger.folder.weights_path(run.key), model.to_bytes())

    def _end(self, flight: _Flight, **changes: Any) -> Run:
        del self.flights[flight.run.key]
        return self.ledger.save(flight.run, ended=time.time(), **changes)

    def _next_leg(self, flight: _Flight) -> None:
        plan = flight.plan
        epochs = max(1, int(LEG_SECONDS / plan.seconds(plan.steps_per_epoch)))
        limit = (flight.step // plan.steps_per_epoch + epochs) * plan.steps_per_epoch
        flight.stop = min(plan.steps, limit, *(s for s in flight.rungs if s > flight.step))
        if self.workers.keeps_order:
            worker = self._free_at.index(min(self._free_at))
            begins = max(self._free_at[worker], self._now)
            flight.due = self._free_at[worker] = begins + plan.seconds(flight.stop - flight.step)
        self._send(flight)

    def _send(self, flight: _Flight) -> None:
        run, plan = flight.run, flight.plan
        early = plan.early_points(min(flight.rungs, default=plan.steps))
        leg = Leg(run.config, run.seed, self.ledger.sweep.metric, flight.stop, early)
        flight.future = self.workers.submit_leg(leg, flight.state)
        if not self.workers.keeps_order:
            flight.future.add_done_callback(lambda _: self._arrivals.put(flight))

    def _next_flight(self) -> _Flight:
        """By the cost model and not by the clock, so that a sweep repeats."""
        if self.workers.keeps_order:
            flight = min(self.flights.values(), key=lambda flight: flight.due)
            self._now = flight.due
            return flight
        while True:
            try:
                return self._arrivals.get(timeout=1)
            except Empty:
                self.workers.check()
