"""The strategy of `sweep`: draw, prune and confirm, until the budget is spent."""

import math
import time

from msgspec.structs import replace

from mnist_exp import seeds
from mnist_exp.search.confirming import Confirming
from mnist_exp.search.coordinator import Winner
from mnist_exp.search.halving import Halving
from mnist_exp.search.runner import Runner
from mnist_exp.search.sampler import Sampler
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.records import Run


class Search:
    def __init__(self, spec: Spec, runner: Runner) -> None:
        self.spec = spec
        self.runner = runner
        self.record = record = runner.record
        trials = record.trials()
        self.sampler = Sampler(
            spec, record.sweep.goal, record.trials, runner.trainer.first_guess(spec.space)
        )
        self.halving = Halving(record, spec.confirm.top)
        self.confirming = Confirming(spec, record)
        self.unfinished = [run for run in trials if not run.has_ended]
        self.left = spec.trials - (len(trials) - len(self.unfinished))
        taken = {run.trial for run in record.all_trials()}
        # A lost trial's number is used again, so that the numbers have no gaps.
        self.numbers = (n for n in range(len(taken) + spec.trials) if n not in taken)
        self.leader = next(iter(record.ranked()), None)
        self.deadline = time.monotonic() + (spec.timeout or math.inf)

    def next_run(self) -> Run | None:
        if self.left > 0 and (time.monotonic() < self.deadline or not self.record.runs):
            self.left -= 1
            return self.unfinished.pop(0) if self.unfinished else self._new_trial()
        return self._next_confirming_run()

    def rungs(self, run: Run) -> dict[int, int]:
        if run.kind != "trial" or self.spec.pruner == "none":
            return {}
        return self.runner.trainer.plan(run.config).rungs(self.spec.min_epochs)

    def goes_on(self, run: Run, level: int) -> bool:
        return self.halving.goes_on(run, level)

    def keeps_weights(self, run: Run) -> bool:
        return run.kind == "confirm" or self._leads(run)

    def learn(self, run: Run) -> None:
        if run.kind == "trial":
            self.sampler.learn(run)
            if run.outcome and self._leads(run):
                self.leader = run
                self._drop_weights()

    def winner(self) -> Winner | None:
        self._drop_weights()
        return self.confirming.winner()

    def _new_trial(self) -> Run:
        number = next(self.numbers)
        config, protected = self.sampler.draw(number, in_a_hurry=self.runner.is_behind())
        seed = seeds.derive(self.spec.seed, seeds.TRIAL, number)
        return replace(self.runner.new_run("trial", number, seed, config), protected=protected)

    def _next_confirming_run(self) -> Run | None:
        """The longest first, so that the cores finish together."""
        unfinished = sum(each.run.kind == "trial" for each in self.runner.active.values())
        if not self.confirming.seeds or unfinished >= self.confirming.top:
            return None
        wanted = []
        for trial in self.confirming.finalists(unfinished):
            for seed in self.confirming.seeds:
                run = self.runner.new_run("confirm", trial.trial, seed, trial.config)
                run = self.record.runs.get(run.key, run)
                if not run.has_ended and run.key not in self.runner.active:
                    wanted.append(run)
        plan = self.runner.trainer.plan
        return max(wanted, key=lambda run: plan(run.config).total_seconds, default=None)

    def _leads(self, run: Run) -> bool:
        return self.leader is None or self.record.rank([self.leader, run])[0] is run

    def _drop_weights(self) -> None:
        """Keep those of the best trial, and of the finalists' confirming runs."""
        keys = [key for trial in self.confirming.finalists() for key in self.confirming.keys(trial)]
        self.record.keep_weights([*keys, *([self.leader.key] if self.leader else [])])
