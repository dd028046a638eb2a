"""Successive halving: at each rung, the best third goes on."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable

from mnist_exp.store.records import Run
from mnist_exp.training.plan import REDUCTION


class Halving:
    def __init__(self, trials: Iterable[Run], top: int) -> None:
        self.top = top
        self.scores: dict[int, list[float]] = defaultdict(list)  # by level, ascending
        for run in trials:
            for level, score in run.rungs.items():
                insort(self.scores[level], score)

    def goes_on(self, run: Run, level: int) -> bool:
        scores, score = self.scores[level], run.rungs[level]
        insort(scores, score)
        better = len(scores) - bisect_right(scores, score)
        # The first `top` pass unseen, so that confirming always has enough finalists.
        return run.protected or len(scores) <= self.top or better < max(1, len(scores) // REDUCTION)
