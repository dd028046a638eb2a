"""What training reports, in the form in which the store keeps it."""

from msgspec import Struct

from mnist_exp.portable.predictor import Calibration, Decision

LONGEST_LOG = 100_000  # of a run's prints, the end is kept


class Point(Struct, frozen=True, array_like=True):
    """One measurement on a run's curves."""

    step: int  # updates so far
    examples: int
    epoch: float
    time: float
    values: dict[str, float]  # by metric; `train_loss` is the mean since the point before


class Outcome(Struct, frozen=True):
    """Of the weights that a complete run kept."""

    score: float  # by the sweep's metric
    standard_error: float
    tie_breaker: float  # between equal scores, the lower one wins
    scores: dict[str, float]  # by each of the task's metrics
    calibration: Calibration
    epoch: float
    weights_hash: str
    decision: Decision = Decision()
    fold_scores: list[float] = []


class LegReport(Struct, frozen=True):
    points: list[Point]
    seconds: float
    diverged: str = ""  # the reason
    outcome: Outcome | None = None  # after the last step; the state then holds the kept weights
    failed: str = ""  # the reason
    traceback: str = ""  # through the user's code
    log: str = ""  # what was printed
    size: int | None = None  # how many weights the model has, where its plan cannot tell
