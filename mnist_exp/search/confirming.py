"""The best of many scores is partly luck, so the top configs run again on the same fresh seeds."""

from mnist_exp.search.sampler import identity
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.history import History, merit, rank, spread
from mnist_exp.store.records import Finalist, Run, Winner, run_key
from mnist_exp.training import randomness


class Confirming:
    def __init__(self, spec: Spec, history: History) -> None:
        self.history = history
        self.top = spec.confirm.top
        self.seeds = [
            randomness.derive_seed(spec.seed, randomness.CONFIRM, index)
            for index in range(spec.confirm.seeds)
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
        for run in rank(self.history.trials()):
            distinct.setdefault(identity(run.config), run)
        ranked, count = list(distinct.values()), max(0, self.top - unfinished)
        while not unfinished and count < len(ranked) and all(map(self.is_out, ranked[:count])):
            count += self.top
        return ranked[:count]

    def winner(self) -> Winner | None:
        trials = self.finalists()
        if not self.seeds:
            return Winner(trials[0].key, [trials[0].key]) if trials else None
        finalists, merits = [], {}
        for trial in trials:
            runs = self.runs(trial)
            scores = None if self.is_out(trial) else spread([merit(run)[0] for run in runs])
            if scores is None:
                finalists.append(Finalist(trial.trial, None, None, len(runs)))
            else:
                finalists.append(Finalist(trial.trial, scores.mean, scores.deviation, scores.count))
                merits[trial.key] = round(scores.mean, 12), sum(merit(run)[1] for run in runs)
        if not merits:
            return None
        keys = self.keys(self.history.runs[max(merits, key=merits.__getitem__)])
        return Winner(keys[0], keys, finalists)
