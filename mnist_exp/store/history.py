"""A sweep with its runs, and what follows from them: the ranking, the best, the summary."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.records import Finalist, Links, Run, Sweep

STATES = ("complete", "pruned", "diverged", "failed", "running", "interrupted")
LEADERS = 5


class Spread(Struct, frozen=True):
    mean: float
    deviation: float | None
    count: int

    def __str__(self) -> str:
        deviation = "" if self.deviation is None else f" ± {self.deviation:.4f}"
        return f"{self.mean:.4f}{deviation}, n={self.count}"


def spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Spread(statistics.fmean(values), deviation, len(values))


def merit(run: Run) -> tuple[float, float]:
    assert run.outcome is not None
    return run.outcome.score, -run.outcome.log_loss


def rank(runs: Iterable[Run]) -> list[Run]:
    """The complete runs, best first."""
    return sorted((r for r in runs if r.outcome), key=lambda r: (merit(r), -r.trial), reverse=True)


def standings(runs: Iterable[Run]) -> list[Run]:
    """Runs that say something about their config, by their last score; diverged ones last.

    Not by how far they got: the first trials pass every rung unseen, however poor they are.
    """
    judged = (run for run in runs if run.score is not None or run.state == "diverged")
    return sorted(judged, key=lambda run: (run.score is None, -(run.score or 0), run.trial))


class Best(Struct, frozen=True):
    trial: int
    run_id: str | None
    params: dict[str, Any]
    seed: int
    score: float
    val_accuracy: float
    test_accuracy: float | None
    test_score: float | None
    test_baseline: float | None
    provisional: bool
    confirmed: Spread | None  # of the score, over fresh seeds
    confirmed_test_accuracy: Spread | None


class Leader(Struct, frozen=True):
    trial: int
    score: float
    params: dict[str, Any]


class Summary(Struct, frozen=True):
    """What `sweep --json` and `status --json` print."""

    name: str
    state: str
    reason: str
    metric: str
    budget: int
    trials: dict[str, int]  # of those that fit the file
    unfit: int
    swept: list[str]
    best: Best | None
    leaders: list[Leader]
    finalists: list[Finalist]
    importance: dict[str, float]
    started: float
    experiment_id: str | None
    parent_run_id: str | None
    model_uri: str | None

    @property
    def done(self) -> int:
        return sum(self.trials.values()) - self.trials["running"] - self.trials["interrupted"]

    def as_interrupted(self) -> "Summary":
        stopped = self.trials["interrupted"] + self.trials["running"]
        trials = self.trials | {"running": 0, "interrupted": stopped}
        return replace(self, state="interrupted", trials=trials)


@dataclass
class History:
    sweep: Sweep
    runs: dict[str, Run]

    @classmethod
    def read(cls, folder: SweepFolder) -> "History":
        """As an onlooker sees it: what claims to run with nobody at work was interrupted."""
        history = cls(folder.sweep(), folder.runs())
        states = {history.sweep.state, *(run.state for run in history.runs.values())}
        if "running" not in states or folder.is_claimed():
            return history
        sweep, runs = folder.sweep(), folder.runs()  # it may have ended just now
        stopped = {
            key: replace(run, state="interrupted")
            for key, run in runs.items()
            if run.state == "running"
        }
        state = "interrupted" if sweep.state == "running" else sweep.state
        return cls(replace(sweep, state=state), runs | stopped)

    def all_trials(self) -> list[Run]:
        trials = (run for run in self.runs.values() if run.kind != "confirm")
        return sorted(trials, key=lambda run: run.trial)

    def trials(self) -> list[Run]:
        """The trials that fit the file: only they count, teach the sampler and win."""
        unfit = set(self.sweep.unfit)
        return [run for run in self.all_trials() if run.trial not in unfit]

    def model_run(self) -> Run | None:
        """The winner's run or, until there is one, the best trial so far."""
        if self.sweep.winner:
            return self.runs[self.sweep.winner.run]
        return next(iter(rank(self.trials())), None)

    def best_so_far(self) -> list[tuple[Run, float]]:
        """Each ended trial in the order of ending, with the best complete score up to it."""
        curve: list[tuple[Run, float]] = []
        best = None
        for run in sorted((r for r in self.trials() if r.ended), key=lambda r: r.ended or 0):
            if run.outcome:
                best = max(best or 0, run.outcome.score)
            if best is not None:
                curve.append((run, best))
        return curve

    def best(self, links: Links) -> Best | None:
        run, winner = self.model_run(), self.sweep.winner
        if run is None or run.outcome is None:
            return None
        seeds = [self.runs[key] for key in winner.runs] if winner and run.kind != "trial" else []
        return Best(
            trial=run.trial,
            run_id=links.run_ids.get(run.uid),
            params=dict(run.config),
            seed=run.seed,
            score=run.outcome.score,
            val_accuracy=run.outcome.val_accuracy,
            test_accuracy=run.test.accuracy if winner and run.test else None,
            test_score=run.test.score if winner and run.test else None,
            test_baseline=winner.baseline if winner else None,
            provisional=winner is None,
            confirmed=spread([seed.outcome.score for seed in seeds if seed.outcome]),
            confirmed_test_accuracy=spread([seed.test.accuracy for seed in seeds if seed.test]),
        )

    def summary(self, links: Links) -> Summary:
        sweep, trials = self.sweep, self.trials()
        counts: Counter[str] = Counter(run.state for run in trials)
        leaders = [
            Leader(
                run.trial, merit(run)[0], {n: v for n, v in run.config.items() if n in sweep.swept}
            )
            for run in rank(trials)[:LEADERS]
        ]
        return Summary(
            name=sweep.name,
            state=sweep.state,
            reason=sweep.reason,
            metric=sweep.metric,
            budget=sweep.trials,
            trials={state: counts[state] for state in STATES},
            unfit=len(sweep.unfit),
            swept=sweep.swept,
            best=self.best(links),
            leaders=leaders,
            finalists=sweep.winner.finalists if sweep.winner else [],
            importance=sweep.winner.importance if sweep.winner else {},
            started=sweep.started,
            experiment_id=links.experiment_id or None,
            parent_run_id=links.parent_run_id or None,
            model_uri=(links.model_uri or None) if sweep.winner else None,
        )
