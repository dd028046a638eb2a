"""Our search and its peers, run against a surrogate. Cost is in the cost model's seconds."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import optuna
from msgspec import structs

from benchmarks.replay.surrogate import Surrogate
from mnist_exp.portable.predictor import Inputs, Temperature
from mnist_exp.search.coordinator import coordinate
from mnist_exp.search.runner import Runner
from mnist_exp.search.searching import Search
from mnist_exp.search.study import suggest
from mnist_exp.spec import loader
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import DENSE
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import DataFacts, Run, Sweep
from mnist_exp.trainers.catalogue import PARAMS
from mnist_exp.trainers.dense import sizing
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Leg
from mnist_exp.trainers.reports import LegReport, Outcome, Point

WORKERS = 2
CHECKS = 9  # a peer reports after each ninth of a trial


@dataclass
class Trace:
    """What a search had spent each time that it found a better config, and what it spent in all."""

    surrogate: Surrogate
    cost: float = 0.0
    complete: int = 0
    found: list[tuple[float, float]] = field(default_factory=list)  # cost, regret
    _best: float = float("inf")

    def on_complete(self, config: Config, score: float) -> None:
        self.complete += 1
        if self.surrogate.sign * score < self._best:
            self._best = self.surrogate.sign * score
            self.found.append((self.cost, self.surrogate.regret(config)))


class _Replay:
    """Stands in for both the trainer and its workers. A run's state is its step."""

    keeps_order = True
    environment = DenseTrainer.environment

    def __init__(self, surrogate: Surrogate, trace: Trace) -> None:
        self.surrogate, self.trace = surrogate, trace
        self.metric, self.smooth_metric = surrogate.metric, surrogate.recording.smooth_metric

    def first_guesses(self, space: Space) -> list[Config]:
        return sizing.first_guesses(space, self.surrogate.shape)

    def plan(self, config: Config) -> Plan:
        return sizing.plan(config, self.surrogate.shape)

    def count(self) -> int:
        return WORKERS

    def submit_leg(self, leg: Leg, step: int | None) -> Future[tuple[LegReport, int]]:
        plan, recording = self.plan(leg.config), self.surrogate.recording
        curve, share = self.surrogate.replay(leg.config, leg.seed), leg.stop / plan.steps
        start = (step or 0) / plan.steps
        points = []
        for at in [*(each for each in recording.shares if start < each < share), share]:
            score = float(np.interp(at, recording.shares, curve.scores))
            smooth = float(np.interp(at, recording.shares, curve.smooth))
            values = {self.smooth_metric: smooth, self.metric.name: score}
            points.append(Point(round(at * plan.steps), 0, 0, 0, values))
        outcome = None
        if share == 1:
            facts = curve.final, recording.standard_error, float(curve.smooth[-1])
            outcome = Outcome(*facts, {}, Temperature(1.0), 0, "")
        report = LegReport(points, plan.seconds(leg.stop - (step or 0)), "", outcome)
        future: Future[tuple[LegReport, int]] = Future()
        future.set_result((report, leg.stop))
        return future


class _Memory(Recorder):
    """A record with no folder. Work is counted as its results are taken."""

    trace: Trace

    def save(self, run: Run, **changes: Any) -> Run:
        run, before = structs.replace(run, **changes), self.runs.get(run.key)
        self.trace.cost += run.seconds - (before.seconds if before else 0)
        if run.outcome:
            self.trace.on_complete(run.config, run.outcome.score)
        self.runs[run.key] = run
        return run

    def keep_weights(self, keys: Collection[str]) -> None:
        """There are none."""


class _Search(Search):
    def keeps_weights(self, run: Run) -> bool:
        return False


def ours(surrogate: Surrogate, trials: int, seed: int) -> Trace:
    spec = loader.load({"trials": trials, "seed": seed, "confirm": False}, PARAMS)
    metric = surrogate.metric
    spec = replace(spec, space=surrogate.space, metric=metric.name)
    data = DataFacts({}, "", {}, Inputs(task="classification", classes=[]))
    sweep = Sweep(
        "sweep", "", "", 0, "", DENSE, trials, metric.name, metric.goal, [], {}, data, "", {}
    )
    record = _Memory(cast(Any, None), sweep, {})
    record.trace = Trace(surrogate)
    replay = cast(Any, _Replay(surrogate, record.trace))
    runner = Runner(record, replay, replay)
    coordinate(_Search(spec, runner), runner)
    return record.trace


def _peer(sampler: str, pruner: str, surrogate: Surrogate, trials: int, seed: int) -> Trace:
    """One trial after another, so that it learns from each before it draws the next."""
    trace, shares = Trace(surrogate), surrogate.recording.shares

    def objective(trial: optuna.Trial) -> float:
        config = surrogate.space.draw(partial(suggest, trial))
        curve = surrogate.replay(config, seed * trials + trial.number)
        for check in range(1, CHECKS + 1):
            trace.cost += sizing.plan(config, surrogate.shape).total_seconds / CHECKS
            trial.report(float(np.interp(check / CHECKS, shares, curve.scores)), check)
            if check < CHECKS and trial.should_prune():
                raise optuna.TrialPruned
        trace.on_complete(config, curve.final)
        return curve.final

    study = optuna.create_study(
        study_name=str(seed),  # Hyperband's brackets depend on it
        direction=surrogate.metric.goal,
        sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
        if sampler == "tpe"
        else optuna.samplers.RandomSampler(seed),
        pruner=optuna.pruners.SuccessiveHalvingPruner(1, 3)
        if pruner == "halving"
        else optuna.pruners.HyperbandPruner(1, CHECKS, 3),
    )
    study.optimize(objective, trials)
    return trace


PEERS: dict[str, Callable[[Surrogate, int, int], Trace]] = {
    "random + halving": partial(_peer, "random", "halving"),
    "TPE + halving": partial(_peer, "tpe", "halving"),
    "TPE + Hyperband": partial(_peer, "tpe", "hyperband"),
}
