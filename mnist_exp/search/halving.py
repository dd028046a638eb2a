"""Successive halving: at each rung, the best third goes on."""

from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable

from mnist_exp.store.records import Run
from mnist_exp.training.plan import REDUCTION


class Halving:
    def __init__(self, trials: Iterable[Run], top: int) -> None:
        self.top = top
        self.scores: dict[int, list[float]] = defaultdict(list)  # by level, ascending
        self.passed: Counter[int] = Counter()
        for run in trials:
            for level, score in run.rungs.items():
                insort(self.scores[level], score)
                was_cut = run.state == "pruned" and level == min(run.rungs)
                self.passed[level] += not (was_cut or run.protected)

    def goes_on(self, run: Run, level: int) -> bool:
        scores, score = self.scores[level], run.rungs[level]
        insort(scores, score)
        if run.protected:
            return True
        better = len(scores) - bisect_right(scores, score)
        places = len(scores) // REDUCTION
        if self.passed[level] > places:
            # As the sampler learns, most newcomers beat most of the past, and over half would go
            # on. While more than a third has passed, the bar is the best third of that third.
            places //= REDUCTION
        # The first `top` pass unseen, so that confirming always has enough finalists.
        verdict = len(scores) <= self.top or better < max(1, places)
        self.passed[level] += verdict
        return verdict
