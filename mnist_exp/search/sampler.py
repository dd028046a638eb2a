"""Draws the next config: first guesses, then steps from the leaders and TPE's draws, in turn.

A draw depends on the record and the trial's number alone, so a kill changes none.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import optuna
from optuna.trial import TrialState

from mnist_exp import seeds
from mnist_exp.search.nearby import NearbySampler
from mnist_exp.search.study import frozen_trial, new_study, quietly, scalar, suggest
from mnist_exp.spec.params import Config
from mnist_exp.spec.ranges import extremes
from mnist_exp.spec.space import Axis, agrees, with_cases
from mnist_exp.spec.sweep import Goal, Spec, badness
from mnist_exp.store.history import by_last_score
from mnist_exp.store.records import Run

# TPE's cost grows with its history, so a long sweep shows it the best and the latest trials only.
BEST_KEPT, LATEST_KEPT, REBUILD_EVERY = 50, 150, 50
TPE_STARTUP = 6  # ended trials, until which its draws are random
TPE_EVERY = 4
STEPS_WITHOUT_GUESSES = 60  # from that trial on
LEADER_ODDS = (0.6, 0.25, 0.15)  # that a step starts from the best trial, the second or the third
SMALL_SPACE = 10_000
REDRAWS = 30
# In a hurry, so many configs between two of TPE's are mixed from its so many latest values.
MIXED_IN_A_ROW, VALUES_TO_MIX = 5, 16


def identity(config: Config) -> tuple[Any, ...]:
    return tuple(sorted(config.items()))


class Sampler:
    def __init__(
        self, spec: Spec, goal: Goal, trials: Callable[[], list[Run]], first_guesses: list[Config]
    ) -> None:
        """`trials` gives those that fit the file."""
        self.spec = spec
        self.space = spec.space
        self.goal = goal
        self.trials = trials
        self.first_guesses = first_guesses if spec.sampler == "tpe" else []
        self.seen = {identity(run.config) for run in trials()}
        self.starts = list(spec.start_from)
        for run in (run for run in trials() if run.protected):
            tried = next((start for start in self.starts if agrees(run.config, start)), None)
            if tried is not None:
                self.starts.remove(tried)
        self.proposed: dict[str, deque[Any]] = defaultdict(lambda: deque(maxlen=VALUES_TO_MIX))
        self.mixed = 0
        ended = (run for run in trials() if run.has_ended and spec.sampler == "tpe")
        self.ended = sorted(ended, key=lambda run: (run.leg.due if run.leg else 0, run.key))
        self._rebuild()

    def draw(self, number: int, in_a_hurry: bool = False) -> tuple[Config, bool]:
        """A config for the trial of that number, and whether it must not be pruned."""
        if self.starts:
            return self._ask(self._tpe(number), with_cases(self.starts[0], self.space)), True
        if self.spec.sampler == "grid":
            return self._next_on_grid(), False
        for guess in self.first_guesses if len(self.seen) < len(self.first_guesses) else ():
            if identity(guess) not in self.seen:
                return guess, True
        leaders = self._leaders() if self._steps_now(number) else []
        if leaders:
            config = self._step_from(leaders, number)
        else:
            config = (in_a_hurry and self._mix(number)) or self._draw_widely(number)
        if identity(config) in self.seen:
            config = self._untried(number) or config
        return config, False

    def take(self, config: Config) -> None:
        """The draw has become a trial."""
        self.seen.add(identity(config))
        if self.starts:
            self.starts.pop(0)

    def others(self, number: int) -> Iterator[Config]:
        """Untried configs at random, for when a draw will not do."""
        rng = seeds.generator(self.spec.seed, seeds.SAMPLER, number)
        sampler, study = optuna.samplers.RandomSampler(int(rng.integers(2**31))), self._scratch()
        configs = (self._ask(sampler, {}, study) for _ in range(REDRAWS))
        return (config for config in configs if identity(config) not in self.seen)

    def learn(self, run: Run) -> None:
        if self.spec.sampler != "tpe":
            return
        self.ended.append(run)
        if len(self.ended) % REBUILD_EVERY or len(self.ended) <= LATEST_KEPT:
            self.study.add_trial(frozen_trial(run, self.space, for_drawing=True))
        else:
            self._rebuild()

    def _rebuild(self) -> None:
        cut = len(self.ended) - len(self.ended) % REBUILD_EVERY
        earlier = self.ended[:cut]
        kept = {run.key for run in by_last_score(earlier, self.goal)[:BEST_KEPT]}
        kept |= {run.key for run in earlier[-LATEST_KEPT:]}
        runs = [*(run for run in earlier if run.key in kept), *self.ended[cut:]]
        trials = [frozen_trial(run, self.space, for_drawing=True) for run in runs]
        self.study = new_study(trials, self.goal)

    def _scratch(self) -> optuna.Study:
        return new_study([], self.goal)

    def _tpe(self, number: int) -> optuna.samplers.BaseSampler:
        seed = seeds.derive(self.spec.seed, seeds.SAMPLER, number)
        if self.spec.sampler != "tpe":
            return optuna.samplers.RandomSampler(seed)
        with quietly():
            return optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=TPE_STARTUP, multivariate=True, group=True
            )

    def _ask(
        self, sampler: optuna.samplers.BaseSampler, given: Config, study: optuna.Study | None = None
    ) -> Config:
        study = study or (self.study if self.spec.sampler == "tpe" else self._scratch())
        study.sampler = sampler
        with quietly():
            trial = study.ask()
            config = self.space.complete(given, partial(suggest, trial))
            study.tell(trial, state=TrialState.FAIL)  # it is added again once it has a score
        return config

    def _draw_widely(self, number: int) -> Config:
        config = self._ask(self._tpe(number), {})
        for axis, value in (self.space.locate(config) or {}).items():
            self.proposed[axis.name].append(value)
        self.mixed = 0
        return config

    def _steps_now(self, number: int) -> bool:
        """With no first guesses to lead, TPE alone finds more for a long time."""
        is_early = not self.first_guesses and len(self.seen) < STEPS_WITHOUT_GUESSES
        return self.spec.sampler == "tpe" and bool(number % TPE_EVERY) and not is_early

    def _leaders(self) -> list[Run]:
        """By their latest score, so that a strong trial leads before it has ended."""
        scored = [
            (badness(self.goal, score), run.trial, run)
            for run in self.trials()
            if not run.is_unsound and (score := run.latest_score) is not None
        ]
        return [run for *_, run in sorted(scored)[: len(LEADER_ODDS)]]

    def _step_from(self, leaders: list[Run], number: int) -> Config:
        rng = seeds.generator(self.spec.seed, seeds.SAMPLER, number)
        leader = leaders[min(rng.choice(len(LEADER_ODDS), p=LEADER_ODDS), len(leaders) - 1)]
        place = self.space.locate(leader.config) or {}
        centre = {axis.name: scalar(value) for axis, value in place.items()}
        return self._ask(NearbySampler(centre, rng), {})

    def _mix(self, number: int) -> Config | None:
        """Each value from another of TPE's recent configs: as likely a value, at next to no cost.

        Little is lost: while many trials are under way, TPE learns next to nothing between draws.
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

    def _next_on_grid(self) -> Config:
        while identity(self._grid[0]) in self.seen:
            self._grid.popleft()
        return self._grid[0]

    @cached_property
    def _grid(self) -> deque[Config]:
        return deque(self.space.grid())

    def _untried(self, number: int) -> Config | None:
        """A config that no trial has had, if one is left. Else the repeat tries a new seed."""
        if self.space.size() > SMALL_SPACE:
            return next(self.others(number), None)
        left = [config for config in self._grid if identity(config) not in self.seen]
        rng = seeds.generator(self.spec.seed, seeds.SAMPLER, number)
        return left[rng.integers(len(left))] if left else None
