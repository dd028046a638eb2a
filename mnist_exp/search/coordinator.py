"""The one loop that keeps the workers busy, for a sweep and for `train` alike."""

from dataclasses import dataclass, field
from typing import Protocol

from mnist_exp.errors import Error
from mnist_exp.search.runner import Judge, Runner
from mnist_exp.store.records import Finalist, Run

# So many failures in a row point at the machine, not at the configs.
FAILURES_TO_STOP = 5
CODE_FAILURES_TO_STOP = 12  # with no score at all


@dataclass(frozen=True)
class Winner:
    runs: list[str]  # the keys of the winning config's counted runs; the first is the model
    finalists: list[Finalist] = field(default_factory=list)


class Strategy(Judge, Protocol):
    """Decides what is trained. The runner decides how."""

    def next_run(self) -> Run | None:
        """What to start now. It is asked again after each leg."""

    def learn(self, run: Run) -> None:
        """The run has ended."""

    def winner(self) -> Winner | None: ...


def coordinate(strategy: Strategy, runner: Runner) -> Winner | None:
    failures: list[Run] = []
    while True:
        while runner.has_room() and (run := strategy.next_run()):
            runner.start(run, strategy.rungs(run))
        if not runner.active:
            return strategy.winner()
        if ended := runner.advance(strategy):
            # Once the user's code has given a score, its faults are those of some configs.
            is_suspect = ended.state == "failed" and not (ended.is_unsound and _has_scores(runner))
            failures = [*failures, ended] if is_suspect else []
            _stop_if_all_fail(failures, runner)
            strategy.learn(ended)


def _has_scores(runner: Runner) -> bool:
    return any(run.curve for run in runner.record.runs.values())


def _stop_if_all_fail(failures: list[Run], runner: Runner) -> None:
    is_code = bool(runner.record.sweep.code and failures and failures[-1].is_unsound)
    limit = min(FAILURES_TO_STOP, max(2, runner.record.sweep.trials or FAILURES_TO_STOP))
    if len(failures) < (CODE_FAILURES_TO_STOP if is_code else limit):
        return
    for run in failures:  # to be tried again, once the cause is gone
        runner.record.save(run, state="interrupted", ended=None)
    remedy = "Mend that" if is_code else "Try fewer --workers or smaller networks"
    raise Error(
        f"Stopped early: {len(failures)} runs in a row failed, the last because "
        f"{failures[-1].reason}. {remedy}; the same command goes on."
    )
