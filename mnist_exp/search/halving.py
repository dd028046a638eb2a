"""Successive halving: at each rung, only the best trials go on."""

from collections import defaultdict
from heapq import nlargest

from mnist_exp.store.history import History
from mnist_exp.store.records import Run

# Late scores are close together, so the last rung is the more lenient.
EARLY_SHARE, LAST_SHARE = 1 / 3, 1 / 2
# As the search homes in, most newcomers beat most of the past, so only the latest are rivals.
RIVALS = 50


class Halving:
    """Its state follows from the record, so a kill changes no decision."""

    def __init__(self, history: History) -> None:
        self.badness = history.badness
        self.scores: dict[int, dict[int, float]] = defaultdict(dict)  # by level, then by trial
        for run in history.trials():
            for level, score in run.rungs.items():
                self.scores[level][run.trial] = self.badness(score)

    def goes_on(self, run: Run, level: int) -> bool:
        scores, own = self.scores[level], self.badness(run.rungs[level])
        scores[run.trial] = own
        rivals = [scores[trial] for trial in nlargest(RIVALS, scores)]
        places = int(len(rivals) * (LAST_SHARE if level == 1 else EARLY_SHARE))
        # Where a metric saturates, letting every tie go on would prune nothing.
        ahead = sum(score < own for score in rivals) + (rivals.count(own) - 1) / 2
        return ahead < max(1, places)
