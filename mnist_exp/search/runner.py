"""Drives runs leg by leg, records what each leg brings, and decides what a failure means."""

import itertools
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from mnist_exp.errors import Error, WorkerLost
from mnist_exp.files import write_atomically
from mnist_exp.spec.params import Config
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import WORKER_DIED, LegTiming, Run, RunKind
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Leg, Trainer
from mnist_exp.trainers.reports import LONGEST_LOG, LegReport
from mnist_exp.workers.protocol import ATTEMPTS, Handle, Workers, result_of

T = TypeVar("T")
LEGS_PER_WORKER = 2  # one at work and one waiting, so that no worker waits for a decision


class Judge(Protocol):
    def rungs(self, run: Run) -> dict[int, int]:
        """The steps at which the run is judged, each with its level."""

    def goes_on(self, run: Run, level: int) -> bool: ...

    def keeps_weights(self, run: Run) -> bool: ...


@dataclass(eq=False)
class ActiveRun:
    run: Run
    plan: Plan
    rungs: dict[int, int]  # step -> level
    slot: int
    step: int = 0
    seconds: float = 0.0  # since it was last started
    state: Handle = None
    deaths: int = 0  # of workers, on this leg
    future: Future[tuple[LegReport, Handle]] | None = None

    @property
    def leg(self) -> LegTiming:
        assert self.run.leg is not None
        return self.run.leg

    @property
    def is_past_rungs(self) -> bool:
        return self.run.protected or self.run.promoted or self.step >= max(self.rungs, default=0)

    @property
    def committed_seconds(self) -> float:
        """The work up to where the run may next be pruned."""
        ahead = (step for step in self.rungs if step > self.step and not self.is_past_rungs)
        return self.plan.seconds(min(ahead, default=self.plan.steps) - self.step)


class Runner:
    def __init__(
        self,
        record: Recorder,
        trainer: Trainer,
        workers: Workers,
        trial_timeout: float | None = None,
    ) -> None:
        self.trial_timeout = trial_timeout
        self.record = record
        self.trainer = trainer
        self.workers = workers
        self.active: dict[str, ActiveRun] = {}
        self._arrivals: SimpleQueue[ActiveRun] = SimpleQueue()
        self.seconds_trained = self.seconds_modelled = 0.0  # of the same legs
        complete = (run for run in record.runs.values() if run.outcome)
        self._longest = max((run.curve[-1].step for run in complete), default=None)
        timed = [(run.leg, run.has_ended) for run in record.runs.values() if run.leg]
        self._now = max(
            (leg.due if has_ended else leg.sent for leg, has_ended in timed), default=0.0
        )

    def has_room(self) -> bool:
        each = 1 if self.trainer.environment.holds_runs else LEGS_PER_WORKER
        return len(self.active) < each * self.workers.count()

    def plan(self, config: Config) -> Plan:
        return self.trainer.plan(config).knowing(self._longest)

    def is_behind(self) -> bool:
        """Whether results arrive faster than they are taken, so that workers will run dry."""
        return self._arrivals.qsize() > 4 + self.workers.count() // 8

    def new_run(self, kind: RunKind, trial: int, seed: int, config: Config) -> Run:
        size, basis = self.trainer.plan(config).size, self.record.sweep.basis
        return Run(kind, trial, seed, dict(config), uuid.uuid4().hex, size, time.time(), basis)

    def start(self, run: Run, rungs: dict[int, int]) -> None:
        """Train from the first step.

        A run that was interrupted retraces its curve to where its last leg would have ended, and
        takes that leg's place in the order. So a kill changes no decision.
        """
        taken = {each.slot for each in self.active.values()}
        slot = next(slot for slot in itertools.count() if slot not in taken)
        active = ActiveRun(run, self.plan(run.config), rungs, slot)
        if self.trainer.environment.holds_runs:  # a function may not take the same course again
            active.run = run = replace(run, curve=[], rungs={}, leg=None)
        leg = run.leg or self._next_leg(active)
        active.run = self.record.save(
            run, state="running", reason="", traceback="", log="", leg=leg
        )
        self.active[run.key] = active
        self._send(active)

    def advance(self, judge: Judge) -> Run | None:
        """Take one leg's result. Returns the run if that ended it."""
        active = self._next_to_end()
        assert active.future is not None
        try:
            report, active.state = active.future.result()
        except WorkerLost:
            active.deaths += 1
            if active.deaths < ATTEMPTS:
                self._send(active)
                return None
            return self._end(active, state="failed", reason=WORKER_DIED)
        except MemoryError:
            return self._end(active, state="failed", reason="it ran out of memory")

        run, step = active.run, report.points[-1].step if report.points else active.step
        self.seconds_trained += report.seconds
        self.seconds_modelled += active.plan.seconds(step - active.step)
        active.step, active.seconds, active.deaths = step, active.seconds + report.seconds, 0
        known = run.curve[-1].step if run.curve else 0
        active.run = run = replace(
            run,
            curve=run.curve + [point for point in report.points if point.step > known],
            seconds=run.seconds + report.seconds,
            size=report.size or run.size,
            log=(run.log + report.log)[-LONGEST_LOG:],
        )
        if report.failed:
            return self._end(
                active, state="failed", reason=report.failed, traceback=report.traceback
            )
        if report.diverged:
            return self._end(active, state="diverged", reason=report.diverged)
        if report.outcome:
            active.run = run = replace(run, outcome=report.outcome)
            self._longest = max(step, self._longest or 0)
            if judge.keeps_weights(run):
                self._save_model(run, active.state)
            return self._end(active, state="complete")
        level = active.rungs.get(active.step)
        is_at_end = self._longest == step and self.trainer.environment.holds_runs
        if level is not None and level not in run.rungs and not is_at_end:
            # Its best so far: a trial that has begun to overfit may still keep an earlier epoch.
            scores = (point.values[self.record.sweep.metric] for point in run.curve)
            score = min(scores, key=self.record.badness)
            active.run = replace(run, rungs=run.rungs | {level: score})
            if not judge.goes_on(active.run, level):
                return self._end(active, state="pruned")
        active.run = replace(active.run, leg=self._next_leg(active))
        self._send(active)
        if not self.is_behind():  # a busy cluster has no fixed order to keep
            self.record.save(active.run)
        return None

    def saved_model(self, key: str) -> bytes:
        """A complete run's. Weights that were let go or are damaged are trained again."""
        run = self.record.runs[key]
        assert run.outcome is not None
        saved = self.record.folder.read(self.record.folder.weights_path(key))
        if self.trainer.holds(saved, run.outcome.weights_hash):
            return saved
        leg = Leg(run.config, run.seed, self.trainer.plan(run.config).steps)
        report, state = self.result_of(lambda: self.workers.submit_leg(leg, None))
        if report.outcome is None:
            reason = report.failed or report.diverged
            raise Error(f"Trial {run.trial} did not complete when it was trained again: {reason}.")
        saved = self._save_model(run, state)
        self.record.save(run, outcome=report.outcome)  # another processor rounds otherwise
        return saved

    def call(self, job: Callable[..., T], *args: Any) -> T:
        """`job(trainer, *args)`, in a worker."""
        return self.result_of(lambda: self.workers.submit(job, *args))

    def result_of(self, submit: Callable[[], Future[T]]) -> T:
        try:
            return result_of(self.workers, submit)
        except WorkerLost:
            raise Error(
                f"The winner could not be finished: {WORKER_DIED}. Free some and run this again."
            ) from None

    def _save_model(self, run: Run, state: Handle) -> bytes:
        saved = self.trainer.save(run.config, self.workers.fetch(state))
        if saved:
            write_atomically(self.record.folder.weights_path(run.key), saved)
        return saved

    def _end(self, active: ActiveRun, **changes: Any) -> Run:
        del self.active[active.run.key]
        return self.record.save(active.run, ended=time.time(), **changes)

    def _next_leg(self, active: ActiveRun) -> LegTiming:
        plan = active.plan
        stop = plan.next_stop(active.step, active.rungs)
        # Legs queue for the workers, so this one begins once fewer than that many are ahead.
        ahead = sorted(each.leg.due for each in self.active.values() if each is not active)
        count = self.workers.count()
        begins = max(self._now, ahead[-count]) if len(ahead) >= count else self._now
        return LegTiming(stop, self._now, begins + plan.seconds(stop - active.step))

    def _send(self, active: ActiveRun) -> None:
        run, plan = active.run, active.plan
        early = plan.early_points(min(active.rungs, default=plan.steps))
        left = self.trial_timeout and max(0.01, self.trial_timeout - active.seconds)
        leg = Leg(run.config, run.seed, active.leg.stop, early, active.slot, left)
        active.future = self.workers.submit_leg(leg, active.state)
        if not self.workers.keeps_order:
            active.future.add_done_callback(lambda _: self._arrivals.put(active))

    def _next_to_end(self) -> ActiveRun:
        """By the cost model and not by the clock, so that a sweep repeats."""
        if self.workers.keeps_order:
            active = min(self.active.values(), key=lambda each: (each.leg.due, each.run.key))
            self._now = max(self._now, active.leg.due)
            return active
        while True:
            try:
                return self._arrivals.get(timeout=1)
            except Empty:
                self.workers.check()
