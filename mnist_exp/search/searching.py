"""The strategy of `sweep`: draw, prune and confirm, until the budget is spent."""

import itertools
import math

from msgspec.structs import replace

from mnist_exp import seeds
from mnist_exp.search.confirming import Confirming
from mnist_exp.search.coordinator import Winner
from mnist_exp.search.deadline import Deadline
from mnist_exp.search.halving import Halving
from mnist_exp.search.runner import Runner
from mnist_exp.search.sampler import Sampler
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import MAX_TRIALS, Spec
from mnist_exp.store.records import Run

COMPLETE_SHARE = 0.1  # of all trials, at least


class Search:
    def __init__(self, spec: Spec, runner: Runner, deadline: Deadline | None = None) -> None:
        self.spec = spec
        self.runner = runner
        self.deadline = deadline
        self.record = record = runner.record
        self.plan = runner.plan
        trials, guesses = record.trials(), runner.trainer.first_guesses(spec.space)
        self.sampler = Sampler(spec, record.sweep.goal, record.trials, guesses)
        self.halving = Halving(record)
        self.confirming = Confirming(spec, record, self.plan)
        ended = sum(run.has_ended for run in trials)
        self.left = (spec.trials or MAX_TRIALS) - ended
        self.unfinished = [run for run in trials if not run.has_ended]
        # A lost trial's number is used again, so that the numbers have no gaps.
        taken = {run.trial for run in record.all_trials()}
        self.numbers = (number for number in itertools.count() if number not in taken)
        self.number = next(self.numbers)
        self.leader = next(iter(record.ranked()), None)
        self.final = self.confirming.final()

    def next_run(self) -> Run | None:
        # With no count of trials, there may be no time for promotions at the end.
        early = self._promotion() if self.spec.trials is None else None
        return early or self._next_trial() or self._last_promotion() or self._next_confirming_run()

    def rungs(self, run: Run) -> dict[int, int]:
        if run.kind != "trial" or self.spec.pruner == "none":
            return {}
        return self.plan(run.config).rungs(self.spec.min_epochs)

    def goes_on(self, run: Run, level: int) -> bool:
        is_good = self.halving.goes_on(run, level)
        return run.protected or run.promoted or (is_good and self._has_time_for(run))

    def keeps_weights(self, run: Run) -> bool:
        return run.kind == "confirm" or self._leads(run)

    def learn(self, run: Run) -> None:
        if run.kind != "trial":
            return
        if not run.promoted:
            self.sampler.learn(run)
        if run.outcome:
            self.final = self.confirming.final()
            if self._leads(run):
                self.leader = run
                self._drop_weights()

    def winner(self) -> Winner | None:
        self.final = self.confirming.final()
        self._drop_weights()
        return self.confirming.winner()

    def _next_trial(self) -> Run | None:
        if self.left <= 0 or (not self.unfinished and self._should_wait()):
            return None
        run = self.unfinished.pop(0) if self.unfinished else self._new_trial()
        if run:
            self.left -= 1
        return run

    def _should_wait(self) -> bool:
        """Whether a new trial may have a worker to itself only, and none is free."""
        active = self.runner.active.values()
        # All later draws build on the first guesses, so nothing may slow them.
        has_guess = any(each.run.config in self.sampler.first_guesses for each in active)
        # Until a leg has been timed, nobody knows how many trials the time allows.
        is_blind = self.deadline is not None and not self.runner.seconds_trained
        return (has_guess or is_blind) and len(active) >= self.runner.workers.count()

    def _new_trial(self) -> Run | None:
        config, protected = self.sampler.draw(self.number, in_a_hurry=self.runner.is_behind())
        run = self._trial_of(config)
        if not self._has_time_for(run):
            # Near the end, the time that is left goes to cheaper configs.
            is_free = not self.sampler.starts and self.spec.sampler != "grid"
            cheaper = map(self._trial_of, self.sampler.others(self.number) if is_free else ())
            found = next(filter(self._has_time_for, cheaper), None)
            if found is None:
                if not self._count_active_trials():  # else pruning may yet free some time
                    self.left = 0
                return None
            run, protected = found, False
        self.sampler.take(run.config)
        self.number = next(self.numbers)
        return replace(run, protected=protected)

    def _trial_of(self, config: Config) -> Run:
        seed = seeds.derive(self.spec.seed, seeds.TRIAL, self.number)
        return self.runner.new_run("trial", self.number, seed, config)

    def _has_time_for(self, run: Run) -> bool:
        """Whether the trial can be completed, confirmed and refitted. One trial always can."""
        others = [each for each in self.runner.active.values() if each.run.key != run.key]
        if self.deadline is None or not (others or self.leader):
            return True
        plan, step = self.plan(run.config), run.curve[-1].step if run.curve else 0
        searching = [plan.seconds(plan.steps - step), *(each.committed_seconds for each in others)]
        # Any trial that completes may become a finalist, so the dearest ones are reckoned with.
        rivals = [*self.final.trials, *(each.run for each in others if each.is_past_rungs), run]
        costs = sorted((self.plan(each.config).total_seconds for each in rivals), reverse=True)
        count = len(self.final.trials) or 1
        confirming = costs[:count] * len(self.final.seeds)
        return self.deadline.allows(searching, confirming, costs[0] * self._refit_share())

    def _refit_share(self) -> float:
        """The work of the refit, which is one network on more rows, over that of a trial."""
        data = self.record.sweep.data
        if not (self.spec.refit and data):
            return 0.0
        return (1 + data.sizes["validation"] / data.sizes["train"]) / data.folds

    def _count_active_trials(self) -> int:
        return sum(each.run.kind == "trial" for each in self.runner.active.values())

    def _last_promotion(self) -> Run | None:
        """Once all trials are judged: enough for a tenth, and for confirming."""
        runs = (each.run for each in self.runner.active.values())
        if self.left > 0 or any(run.kind == "trial" and not run.promoted for run in runs):
            return None
        return self._promotion(self.spec.confirm.top if self.spec.confirm.seeds else 1)

    def _promotion(self, fewest: int = 0) -> Run | None:
        """Where too few trials complete, the best of the pruned ones go on after all."""
        trials = self.record.trials()
        sure = sum(e.run.kind == "trial" and e.is_past_rungs for e in self.runner.active.values())
        wanted = max(fewest, math.floor(COMPLETE_SHARE * len(trials)))
        if sum(bool(run.outcome) for run in trials) + sure >= wanted:
            return None
        pruned = [run for run in trials if run.state == "pruned"]
        pruned.sort(key=lambda run: (min(run.rungs), self.record.badness(run.score or 0)))
        # Its state is gone, so it is trained from the start.
        run = next((run for run in pruned if self._has_time_for(replace(run, curve=[]))), None)
        return run and replace(run, promoted=True, leg=None, ended=None)

    def _next_confirming_run(self) -> Run | None:
        """The longest first, so that the cores finish together."""
        if self.left > 0 or not self.confirming.seeds:
            return None
        final, unfinished = self.confirming.final(), self._count_active_trials()
        trials, run_seeds = final.trials, final.seeds
        if unfinished:
            # Meanwhile an idle worker may start on the leader, who is seldom put out of the final.
            is_idle = len(self.runner.active) < self.runner.workers.count()
            has_place = self.spec.confirm.top > unfinished
            trials = trials[:1] if is_idle and has_place else []
            run_seeds = run_seeds[:1] if self.spec.confirm.is_adaptive else run_seeds
        wanted = []
        for trial, seed in itertools.product(trials, run_seeds):
            run = self.runner.new_run("confirm", trial.trial, seed, trial.config)
            run = self.record.runs.get(run.key, run)
            if not run.has_ended and run.key not in self.runner.active:
                wanted.append(run)
        return max(wanted, key=lambda run: self.plan(run.config).total_seconds, default=None)

    def _leads(self, run: Run) -> bool:
        return self.leader is None or self.record.rank([self.leader, run])[0] is run

    def _drop_weights(self) -> None:
        """Keep those of the best trial, and of the finalists' confirming runs."""
        keys = [key for trial in self.final.trials for key in self.final.keys(trial)]
        self.record.keep_weights([*keys, *([self.leader.key] if self.leader else [])])
