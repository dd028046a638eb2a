"""Successive halving: at each rung, the best third goes on."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict

from mnist_exp.store.history import History
from mnist_exp.store.records import Run
from mnist_exp.trainers.plan import REDUCTION


class Halving:
    def __init__(self, history: History, top: int) -> None:
        self.badness = history.badness
        self.top = top
        self.scores: dict[int, list[float]] = defaultdict(list)  # by level, best first
        self.passed: Counter[int] = Counter()
        for run in history.trials():
            for level, score in run.rungs.items():
                insort(self.scores[level], self.badness(score))
                was_cut = run.state == "pruned" and level == min(run.rungs)
                self.passed[level] += not (was_cut or run.protected)

    def goes_on(self, run: Run, level: int) -> bool:
        scores, score = self.scores[level], self.badness(run.rungs[level])
        insort(scores, score)
        if run.protected:
            return True
        better = bisect_left(scores, score)
        places = len(scores) // REDUCTION
        if self.passed[level] > places:
            # As the sampler learns, most newcomers beat most of the past, and over half would go
            # on. While more than a third has passed, the bar is the best third of that third.
            places //= REDUCTION
        # The first `top` pass unseen, so that confirming always has enough finalists.
        goes_on = len(scores) <= self.top or better < max(1, places)
        self.passed[level] += goes_on
        return goes_on
