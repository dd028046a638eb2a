"""The best of many scores is partly luck, so the top configs run again on the same fresh seeds."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from mnist_exp import seeds
from mnist_exp.search.coordinator import Winner
from mnist_exp.search.sampler import identity
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.history import History
from mnist_exp.store.records import Finalist, Run, run_key
from mnist_exp.store.summary import spread
from mnist_exp.trainers.plan import Plan

WORK_SHARE = 0.4  # of the search's own work, unless the file says how much to confirm
FEWEST_RUNS = 2
CHEAP_SECONDS = 5  # by the cost model: so much work is always worth it


@dataclass(frozen=True)
class Final:
    """Which trials are confirmed, each on all of these seeds."""

    trials: list[Run]
    seeds: list[int]

    def keys(self, trial: Run) -> list[str]:
        return [run_key("confirm", trial.trial, seed) for seed in self.seeds]


class Confirming:
    def __init__(self, spec: Spec, history: History, plan: Callable[[Config], Plan]) -> None:
        self.history = history
        self.confirm = spec.confirm
        self.plan = plan
        indices = range(spec.confirm.seeds)
        self.seeds = [seeds.derive(spec.seed, seeds.CONFIRM, index) for index in indices]

    def final(self) -> Final:
        """As the trials stand now."""
        distinct: dict[object, Run] = {}
        for run in self.history.ranked():
            distinct.setdefault(identity(run.config), run)
        ranked = list(distinct.values())
        is_sized = self.confirm.is_adaptive and ranked
        count, seed_count = self._worth_it(ranked) if is_sized else (self.confirm.top, None)
        final = Final(ranked[:count], self.seeds[:seed_count])
        while len(final.trials) < len(ranked) and all(self._is_out(final, t) for t in final.trials):
            final = Final(ranked[: len(final.trials) + count], final.seeds)
        return final

    def _worth_it(self, ranked: list[Run]) -> tuple[int, int]:
        """How many trials, on how many seeds: only those that may be the best, as work allows."""
        best = ranked[0].outcome
        assert best is not None
        # An objective's noise is unknown until it has run on other seeds.
        noise = best.standard_error if self.history.sweep.data else math.inf
        close = [
            run for run in ranked[: self.confirm.top] if abs((run.score or 0) - best.score) <= noise
        ]
        curves = ((run, run.curve[-1].step) for run in self.history.trials() if run.curve)
        searched = sum(self.plan(run.config).seconds(steps) for run, steps in curves)
        each = sum(self.plan(run.config).total_seconds for run in close) / len(close)
        runs = max(FEWEST_RUNS, int(max(WORK_SHARE * searched, CHEAP_SECONDS) / each))
        count = min(len(close), runs)
        if runs >= 4:  # then fewer trials on every seed tell more
            count = min(count, runs // len(self.seeds))
        return count, min(len(self.seeds), runs // count)

    def _runs(self, final: Final, trial: Run) -> list[Run]:
        return [self.history.runs[key] for key in final.keys(trial) if key in self.history.runs]

    def _is_out(self, final: Final, trial: Run) -> bool:
        return any(run.has_ended and not run.outcome for run in self._runs(final, trial))

    def winner(self) -> Winner | None:
        final = self.final()
        if not self.seeds:
            return Winner([final.trials[0].key]) if final.trials else None
        finalists, order = [], {}
        for trial in final.trials:
            runs = self._runs(final, trial)
            outcomes = [run.outcome for run in runs if run.outcome]
            scores = None if self._is_out(final, trial) else spread([o.score for o in outcomes])
            if scores is None:
                finalists.append(Finalist(trial.trial, None, None, len(runs)))
                continue
            finalists.append(Finalist(trial.trial, scores.mean, scores.deviation, scores.count))
            mean = float(f"{scores.mean:.12g}")  # equal means must tie, in any order of adding
            tie_breaker = sum(each.tie_breaker for each in outcomes)
            order[trial.key] = self.history.badness(mean), tie_breaker
        if not order:
            return None
        return Winner(final.keys(self.history.runs[min(order, key=order.__getitem__)]), finalists)
