"""Decides what runs next, until the budget is spent and the finalists are confirmed."""

import math
import time

from msgspec.structs import replace

from mnist_exp.errors import Error
from mnist_exp.search.confirming import Confirming
from mnist_exp.search.halving import Halving
from mnist_exp.search.runner import Runner
from mnist_exp.search.sampler import Sampler
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.history import rank
from mnist_exp.store.records import Run, Winner
from mnist_exp.training import randomness
from mnist_exp.training.plan import Plan

# So many failures in a row point at the machine, not at the configs.
FAILURES_TO_STOP = 5


class Coordinator:
    def __init__(self, spec: Spec, runner: Runner) -> None:
        self.spec = spec
        self.runner = runner
        self.ledger = ledger = runner.ledger
        trials = ledger.trials()
        self.sampler = Sampler(spec, runner.data.train.x.shape[1], ledger.trials)
        self.halving = Halving(trials, spec.confirm.top)
        self.confirming = Confirming(spec, ledger)
        self.unfinished = [run for run in trials if not run.has_ended]
        self.left = spec.trials - (len(trials) - len(self.unfinished))
        self.next_number = max((run.trial for run in ledger.all_trials()), default=-1) + 1
        self.leader = next(iter(rank(trials)), None)
        self.failures: list[Run] = []
        self.deadline = math.inf

    def run(self) -> Winner | None:
        self._fill()
        self.deadline = time.monotonic() + (self.spec.timeout or math.inf)
        while self.runner.flights:
            if ended := self.runner.advance(self.halving.goes_on, self._can_win):
                self._note(ended)
            self._fill()
        winner = self.confirming.winner()
        self._drop_weights()
        return winner

    def _fill(self) -> None:
        while self.left > 0 and time.monotonic() < self.deadline:
            if not self.runner.has_room():
                return
            self.left -= 1
            run = self.unfinished.pop(0) if self.unfinished else self._new_trial()
            self.runner.start(run, self.spec.min_epochs if self.spec.pruner == "halving" else None)
        for run in self._confirming_runs():
            if self.runner.has_room():
                self.runner.start(run)

    def _new_trial(self) -> Run:
        number, self.next_number = self.next_number, self.next_number + 1
        config, protected = self.sampler.draw(number, in_a_hurry=self.runner.is_behind())
        seed = randomness.derive_seed(self.spec.seed, randomness.TRIAL, number)
        return replace(self.runner.new_run("trial", number, seed, config), protected=protected)

    def _confirming_runs(self) -> list[Run]:
        """Those not yet started, longest first, so that the cores finish together."""
        unfinished = sum(flight.run.kind == "trial" for flight in self.runner.flights.values())
        if not self.confirming.seeds or unfinished >= self.confirming.top:
            return []
        wanted = []
        for trial in self.confirming.finalists(unfinished):
            for seed in self.confirming.seeds:
                run = self.runner.new_run("confirm", trial.trial, seed, trial.config)
                run = self.ledger.runs.get(run.key, run)
                if not run.has_ended and run.key not in self.runner.flights:
                    wanted.append(run)
        plans = {run.key: Plan.of(run.config, self.runner.data) for run in wanted}
        return sorted(wanted, key=lambda run: -plans[run.key].seconds(plans[run.key].steps))

    def _can_win(self, run: Run) -> bool:
        return run.kind == "confirm" or self.leader is None or rank([self.leader, run])[0] is run

    def _note(self, run: Run) -> None:
        self.failures = [*self.failures, run] if run.state == "failed" else []
        if len(self.failures) >= min(FAILURES_TO_STOP, max(2, self.spec.trials)):
            for failed in self.failures:  # to be tried again, once the cause is gone
                self.ledger.save(failed, state="interrupted", ended=None)
            raise Error(
                f"Stopped early: {len(self.failures)} runs in a row failed, the last because "
                f"{run.reason}. Try fewer --workers or smaller networks; the same command goes on."
            )
        if run.kind == "trial":
            self.sampler.learn(run)
            if run.outcome and self._can_win(run):
                self.leader = run
                self._drop_weights()

    def _drop_weights(self) -> None:
        """Keep those of the best trial, and of the finalists' confirming runs."""
        keys = [key for trial in self.confirming.finalists() for key in self.confirming.keys(trial)]
        self.ledger.folder.keep_weights([*keys, *([self.leader.key] if self.leader else [])])
