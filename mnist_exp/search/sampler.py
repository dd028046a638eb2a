"""Draws the next config. The study is rebuilt from the record, and seeded per trial number."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import optuna
from optuna.distributions import IntDistribution
from optuna.trial import TrialState

from mnist_exp import seeds
from mnist_exp.search.study import distribution, frozen_trial, new_study, quietly, scalar
from mnist_exp.spec.params import Config
from mnist_exp.spec.ranges import Choices, extremes
from mnist_exp.spec.space import Axis, agrees, with_cases
from mnist_exp.spec.sweep import Goal, Spec
from mnist_exp.store.history import by_last_score
from mnist_exp.store.records import Run

# TPE's cost grows with its history, so a long sweep shows it the best and the latest trials only.
BEST_KEPT, LATEST_KEPT, REBUILD_EVERY = 50, 150, 50
SMALL_SPACE = 10_000
# In a hurry, so many configs between two of TPE's are mixed from its so many latest values.
MIXED_IN_A_ROW, VALUES_TO_MIX = 5, 16


def identity(config: Config) -> tuple[Any, ...]:
    return tuple(sorted(config.items()))


class Sampler:
    def __init__(
        self, spec: Spec, goal: Goal, trials: Callable[[], list[Run]], first_guess: Config
    ) -> None:
        """`trials` gives those that fit the file. A good first trial sets the bar for pruning."""
        self.spec = spec
        self.space = spec.space
        self.goal = goal
        self.trials = trials
        self.first_guess = first_guess
        self.seen = {identity(run.config) for run in trials()}
        self.starts = list(spec.start_from)
        for run in (run for run in trials() if run.protected):
            tried = next((start for start in self.starts if agrees(run.config, start)), None)
            if tried is not None:
                self.starts.remove(tried)
        self.pending: dict[int, int] = {}  # trial number -> its stand-in in the study
        self.proposed: dict[str, deque[Any]] = defaultdict(lambda: deque(maxlen=VALUES_TO_MIX))
        self.mixed = 0
        self._rebuild()

    def draw(self, number: int, in_a_hurry: bool = False) -> tuple[Config, bool]:
        """The config for a new trial, and whether it comes from `start_from`."""
        protected = bool(self.starts)
        if protected:
            config = self._sample(number, with_cases(self.starts.pop(0), self.space))
        elif self.spec.sampler == "grid":
            config = next(config for config in self._grid if identity(config) not in self.seen)
        else:
            first = self.spec.sampler == "tpe" and not self.seen
            given = self.first_guess if first else {}
            config = (in_a_hurry and self._mix(number)) or self._sample(number, given)
            if identity(config) in self.seen:
                config = self._untried(number) or config
        self.seen.add(identity(config))
        return config, protected

    def learn(self, run: Run) -> None:
        if self.spec.sampler != "tpe":
            return
        if run.trial in self.pending:
            self.study.tell(self.pending.pop(run.trial), state=TrialState.FAIL)
        self.study.add_trial(frozen_trial(run, self.space, for_drawing=True))

    def _rebuild(self) -> None:
        ended = by_last_score(self.trials(), self.goal) if self.spec.sampler == "tpe" else []
        latest = sorted(ended, key=lambda run: run.trial)[-LATEST_KEPT:]
        kept = {run.trial: run for run in (*ended[:BEST_KEPT], *latest)}
        self.study = new_study(
            [frozen_trial(kept[n], self.space, for_drawing=True) for n in sorted(kept)],
            self.goal,
        )
        self.pending.clear()
        self.drawn = 0

    def _sample(self, number: int, given: Config) -> Config:
        if self.drawn >= REBUILD_EVERY:
            self._rebuild()
        self.drawn += 1
        seed = seeds.derive(self.spec.seed, seeds.SAMPLER, number)
        with quietly():
            self.study.sampler = (
                optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
                if self.spec.sampler == "tpe"
                else optuna.samplers.RandomSampler(seed)
            )
            trial = self.study.ask()
            self.pending[number] = trial.number
            config = self.space.complete(given, partial(_suggest, trial))
        for axis, value in (self.space.locate(config) or {}).items():
            self.proposed[axis.name].append(value)
        self.mixed = 0
        return config

    def _mix(self, number: int) -> Config | None:
        """Each value from another of TPE's recent configs: as likely a value, at next to no cost.

        Little is lost: while many trials are in flight, TPE learns next to nothing between draws.
        """
        if self.spec.sampler != "tpe" or self.mixed == MIXED_IN_A_ROW:
            return None
        rng = seeds.generator(self.spec.seed, seeds.SAMPLER, number)

        def pick(axis: Axis) -> Any:
            values = self.proposed[axis.name] or extremes(axis.leaf)  # if TPE has not been on it
            return values[rng.integers(len(values))]

        config = self.space.draw(pick)
        self.mixed += 1
        return None if identity(config) in self.seen else config

    @cached_property
    def _grid(self) -> Iterator[Config]:
        return self.space.grid()

    @cached_property
    def _all_configs(self) -> list[Config]:
        return list(self.space.grid())

    def _untried(self, number: int) -> Config | None:
        """A config that no trial has had, if one is left. Else the repeat tries a new seed."""
        rng = seeds.generator(self.spec.seed, seeds.SAMPLER, number)
        if self.space.size() <= SMALL_SPACE:
            left = [config for config in self._all_configs if identity(config) not in self.seen]
            return left[rng.integers(len(left))] if left else None
        study = new_study([], self.goal)
        study.sampler = optuna.samplers.RandomSampler(int(rng.integers(2**31)))
        for _ in range(100):
            config = self.space.draw(partial(_suggest, study.ask()))
            if identity(config) not in self.seen:
                return config
        return None


def _suggest(trial: optuna.Trial, axis: Axis) -> Any:
    leaf = axis.leaf
    if isinstance(leaf, Choices):
        choices = {scalar(choice): choice for choice in leaf.choices}
        return choices[trial.suggest_categorical(axis.name, list(choices))]
    shape: Any = distribution(leaf, for_drawing=True)
    suggest = trial.suggest_int if isinstance(shape, IntDistribution) else trial.suggest_float
    return leaf.nearest(suggest(axis.name, shape.low, shape.high, step=shape.step, log=shape.log))
