"""Whether more work still fits into `timeout`, with confirming and the finish left room for."""

import time
from collections.abc import Callable, Sequence

from mnist_exp.search.runner import Runner

# Until legs have been timed, a second of the cost model is taken to last so long.
FIRST_PACE, FIRST_PACE_WEIGHT = 1.5, 0.3
FINISH_SECONDS = 2.0  # to write, test and log the model, and to draw the report


class Deadline:
    def __init__(self, end: float, runner: Runner, logging_seconds: Callable[[], float]) -> None:
        """`end` is on the monotonic clock. `logging_seconds` tells how far MLflow is behind."""
        self.end = end
        self.runner = runner
        self.logging_seconds = logging_seconds

    def allows(self, searching: Sequence[float], confirming: Sequence[float], refit: float) -> bool:
        """Each is the work left of some runs, by the cost model. They come one after the other."""
        needed = self._pace() * (self._span(searching) + self._span(confirming) + refit)
        while needed <= (left := self.end - FINISH_SECONDS - time.monotonic()):
            if self.logging_seconds() <= left:
                return True
            time.sleep(0.05)  # tiny trials outrun MLflow, which catches up faster alone
        return False

    def _pace(self) -> float:
        real, modelled = self.runner.seconds_trained, self.runner.seconds_modelled
        return (real + FIRST_PACE * FIRST_PACE_WEIGHT) / (modelled + FIRST_PACE_WEIGHT)

    def _span(self, seconds: Sequence[float]) -> float:
        return max([sum(seconds) / self.runner.workers.count(), *seconds])
