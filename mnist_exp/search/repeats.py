"""The strategy of `train`: one config, on one seed after another."""

from mnist_exp.search.coordinator import Winner
from mnist_exp.search.runner import Runner
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.records import Run


class Repeats:
    def __init__(self, spec: Spec, runner: Runner) -> None:
        self.record = runner.record
        config = spec.space.only()
        numbers = range(spec.trials or 1)
        self.waiting = (runner.new_run("train", n, spec.seed + n, config) for n in numbers)

    def next_run(self) -> Run | None:
        return next(self.waiting, None)

    def rungs(self, run: Run) -> dict[int, int]:
        return {}

    def goes_on(self, run: Run, level: int) -> bool:
        return True

    def keeps_weights(self, run: Run) -> bool:
        return True

    def learn(self, run: Run) -> None:
        """No seed depends on another."""

    def winner(self) -> Winner | None:
        """The first seed is the model: picking the best one would be picking luck."""
        keys = [run.key for run in self.record.trials() if run.outcome]
        return Winner(keys) if keys else None
