"""The best of many scores is partly luck, so the top configs run again on the same fresh seeds."""

from mnist_exp import seeds
from mnist_exp.search.coordinator import Winner
from mnist_exp.search.sampler import identity
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.history import History
from mnist_exp.store.records import Finalist, Run, run_key
from mnist_exp.store.summary import spread


class Confirming:
    def __init__(self, spec: Spec, history: History) -> None:
        self.history = history
        self.top = spec.confirm.top
        self.seeds = [
            seeds.derive(spec.seed, seeds.CONFIRM, index) for index in range(spec.confirm.seeds)
        ]

    def keys(self, trial: Run) -> list[str]:
        return [run_key("confirm", trial.trial, seed) for seed in self.seeds]

    def runs(self, trial: Run) -> list[Run]:
        return [self.history.runs[key] for key in self.keys(trial) if key in self.history.runs]

    def is_out(self, trial: Run) -> bool:
        return any(run.has_ended and not run.outcome for run in self.runs(trial))

    def finalists(self, unfinished: int = 0) -> list[Run]:
        """The trials to confirm; while some are `unfinished`, those that cannot be displaced."""
        distinct: dict[object, Run] = {}
        for run in self.history.ranked():
            distinct.setdefault(identity(run.config), run)
        ranked, count = list(distinct.values()), max(0, self.top - unfinished)
        while not unfinished and count < len(ranked) and all(map(self.is_out, ranked[:count])):
            count += self.top
        return ranked[:count]

    def winner(self) -> Winner | None:
        trials = self.finalists()
        if not self.seeds:
            return Winner([trials[0].key]) if trials else None
        finalists, order = [], {}
        for trial in trials:
            outcomes = [run.outcome for run in self.runs(trial) if run.outcome]
            scores = None if self.is_out(trial) else spread([each.score for each in outcomes])
            if scores is None:
                finalists.append(Finalist(trial.trial, None, None, len(self.runs(trial))))
                continue
            finalists.append(Finalist(trial.trial, scores.mean, scores.deviation, scores.count))
            mean = float(f"{scores.mean:.12g}")  # equal means must tie, in any order of adding
            tie_breaker = sum(each.tie_breaker for each in outcomes)
            order[trial.key] = self.history.badness(mean), tie_breaker
        if not order:
            return None
        return Winner(self.keys(self.history.runs[min(order, key=order.__getitem__)]), finalists)
