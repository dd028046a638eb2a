"""A sweep with its runs and its result, and the order of merit that follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from mnist_exp.errors import Error
from mnist_exp.spec.space import Space, parse_space
from mnist_exp.spec.sweep import Goal, badness
from mnist_exp.store import loading
from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.records import Finalist, Result, Run, Sweep, run_key
from mnist_exp.trainers.catalogue import PARAMS

REMEDY = "Run the sweep again to mend it, or restore it from a backup."


def by_last_score(trials: Iterable[Run], goal: Goal) -> list[Run]:
    """The trials that say something about their config, best first and unsound ones last.

    Not by how far they got: the first trials pass every rung unseen, however poor they are.
    """
    judged = (run for run in trials if run.score is not None or run.is_unsound)
    return sorted(judged, key=lambda r: (r.score is None, badness(goal, r.score or 0), r.trial))


@dataclass(frozen=True)
class Standing:
    """Of the winner or another finalist."""

    place: int  # 0 for the winner
    winner: int
    finalist: Finalist | None  # None where nothing was confirmed

    @property
    def word(self) -> str:
        return "finalist" if self.place else "winner"


@dataclass
class History:
    sweep: Sweep
    runs: dict[str, Run]
    result: Result | None = None
    damage: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, folder: SweepFolder) -> "History":
        contents = loading.load(folder)
        if contents.sweep is None:
            raise Error(f"{(contents.damage() or [f'{folder.path} is empty'])[0]}. {REMEDY}")
        return cls(contents.sweep, contents.runs, contents.result, contents.damage())

    @classmethod
    def read(cls, folder: SweepFolder) -> "History":
        """As an onlooker sees it: what claims to run with nobody at work was interrupted."""
        history = cls.load(folder)
        states = {history.sweep.state, *(run.state for run in history.runs.values())}
        if "running" not in states and not history.damage:
            return history
        if folder.is_claimed():
            history.damage = []  # files come and go as we read, and the writer mends the rest
            return history
        history = cls.load(folder)  # it may have ended just now
        for key, run in history.runs.items():
            if run.state == "running":
                history.runs[key] = replace(run, state="interrupted")
        if history.sweep.state == "running":
            history.sweep = replace(history.sweep, state="interrupted")
        return history

    def space(self) -> Space:
        """As the sweep was last run."""
        space = parse_space(self.sweep.file, PARAMS[self.sweep.trainer], bool(self.sweep.code))
        return space.for_task(self.sweep.task, self.sweep.defaults)

    def badness(self, score: float) -> float:
        return badness(self.sweep.goal, score)

    def all_trials(self) -> list[Run]:
        trials = (run for run in self.runs.values() if run.kind != "confirm")
        return sorted(trials, key=lambda run: run.trial)

    def trials(self) -> list[Run]:
        """The trials that fit the file: only they count, teach the sampler and win."""
        unfit = set(self.sweep.unfit)
        return [run for run in self.all_trials() if run.trial not in unfit]

    def rank(self, runs: Iterable[Run]) -> list[Run]:
        """The complete ones of these runs, best first."""

        def key(run: Run) -> tuple[float, float, int]:
            assert run.outcome is not None
            return self.badness(run.outcome.score), run.outcome.tie_breaker, run.trial

        return sorted((run for run in runs if run.outcome), key=key)

    def ranked(self) -> list[Run]:
        return self.rank(self.trials())

    def model_run(self) -> Run | None:
        """The result's run or, until there is one, the best trial so far."""
        return self.result.run if self.result else next(iter(self.ranked()), None)

    def standings(self) -> dict[str, Standing]:
        """By the key of the trial's own run."""
        if self.result is None or self.sweep.kind != "sweep":
            return {}
        winner, finalists = self.result.run.trial, {f.trial: f for f in self.result.finalists}
        others = sorted(
            finalists.values(), key=lambda f: (f.mean is None, self.badness(f.mean or 0))
        )
        trials = dict.fromkeys([winner, *(each.trial for each in others)])
        return {
            run_key("trial", trial, 0): Standing(place, winner, finalists.get(trial))
            for place, trial in enumerate(trials)
        }

    def weights_key(self) -> str | None:
        """Of the model that an export holds."""
        if self.result:
            return self.result.weights_key
        return run.key if (run := self.model_run()) else None

    def warnings(self) -> list[str]:
        return [*self.sweep.warnings, *(self.result.warnings if self.result else ())]

    def best_so_far(self) -> list[tuple[Run, float]]:
        """Each ended trial in the order of ending, with the best complete score up to it."""
        curve: list[tuple[Run, float]] = []
        for run in sorted((r for r in self.trials() if r.ended), key=lambda r: r.ended or 0):
            scores = [score for _, score in curve[-1:]]
            scores += [run.outcome.score] if run.outcome else []
            if scores:
                curve.append((run, min(scores, key=self.badness)))
        return curve
