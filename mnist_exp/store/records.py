"""What the store holds. Changing these types changes the format: see docs/store.md."""

from typing import Any, Literal

from msgspec import Struct

from mnist_exp.portable.own_code import Code
from mnist_exp.portable.predictor import Inputs, Predictor
from mnist_exp.spec.params import Config, as_config
from mnist_exp.spec.sweep import Goal
from mnist_exp.tasks.errors import Errors
from mnist_exp.trainers.reports import Outcome, Point

FORMAT = 3
# Stored runs hold this reason, and `is_unsound` knows them by it, so its words must not change.
WORKER_DIED = "its worker died 3 times, most likely for lack of memory"
RunKind = Literal["trial", "confirm", "train"]
RunState = Literal["running", "interrupted", "complete", "pruned", "diverged", "failed"]
SweepState = Literal["running", "interrupted", "complete", "failed"]


def run_key(kind: str, trial: int, seed: int) -> str:
    return f"{kind}-{trial:04d}" + (f"-{seed}" if kind == "confirm" else "")


def test_name(metric: str) -> str:
    return metric.replace("val_", "test_", 1)


class LegTiming(Struct, frozen=True, array_like=True):
    """A run's latest leg on the cost model's clock, by which a killed sweep resumes in step."""

    stop: int
    sent: float
    due: float


class Run(Struct, frozen=True):
    kind: RunKind
    trial: int  # a confirming run has the number of the trial that it confirms
    seed: int
    params: dict[str, Any]
    uid: str
    size: int  # how many weights the model has
    started: float
    basis: str  # the sweep's, so that the run still tells what it learned on without sweep.json
    protected: bool = False  # from `start_from`, or a first guess, so never pruned
    promoted: bool = False  # it was pruned, and went on after all
    leg: LegTiming | None = None
    state: RunState = "running"
    reason: str = ""
    traceback: str = ""  # of an exception in the user's code
    log: str = ""  # the end of what that code printed
    rungs: dict[int, float] = {}  # level n is at a share of 3**-n of the trial's length
    curve: list[Point] = []
    outcome: Outcome | None = None
    test: dict[str, float] = {}  # by metric; only the winner's runs have any
    seconds: float = 0.0
    ended: float | None = None

    @property
    def key(self) -> str:
        return run_key(self.kind, self.trial, self.seed)

    @property
    def config(self) -> Config:
        return as_config(self.params)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "interrupted")

    @property
    def is_unsound(self) -> bool:
        """Whether its config is to blame for its having no score, and not the machine."""
        return self.state == "diverged" or (self.state == "failed" and self.reason != WORKER_DIED)

    @property
    def score(self) -> float | None:
        if self.outcome:
            return self.outcome.score
        return self.rungs[min(self.rungs)] if self.state == "pruned" else None

    @property
    def latest_score(self) -> float | None:
        """Also of a run that is under way."""
        return self.outcome.score if self.outcome else self.rungs.get(min(self.rungs, default=0))


class Finalist(Struct, frozen=True):
    trial: int
    mean: float | None  # None: it diverged or failed on a fresh seed
    deviation: float | None
    count: int


class Assessment(Struct, frozen=True):
    """What the test set showed, besides the runs' own scores."""

    baseline: float  # the score of the constant guess
    errors: Errors
    interval: tuple[float, float] | None = None  # 95%
    linear_baseline: float | None = None
    repeated_rows: int = 0  # of the user's own test data, that the model learned from
    score_without_repeats: float | None = None


class StoredFile(Struct, frozen=True):
    path: str  # from the sweep's folder
    sha256: str


class Result(Struct, frozen=True):
    """A winner with its predictor and report. It stands until a newer one replaces it."""

    runs: list[Run]  # every counted run of the winning config; the first is the model
    finalists: list[Finalist]
    predictor: Predictor | None  # None for an objective, which leaves no model
    origin: dict[str, str]
    assessment: Assessment | None = None
    importance: dict[str, float] = {}
    files: dict[str, StoredFile] = {}  # model.keras, and report.html if it could be drawn
    tested: list[str] = []  # the weights' hash of each of the sweep's winners that met the test set
    column_importance: dict[str, float] = {}  # the rise in log loss or RMSE when it is shuffled
    is_refit: bool = False
    settings: dict[str, Any] = {}  # `refit` and `threshold`, as the file had them
    warnings: list[str] = []

    @property
    def run(self) -> Run:
        return self.runs[0]

    @property
    def weights_hash(self) -> str:
        return self.predictor.weights_hash if self.predictor else ""

    @property
    def digest(self) -> str:
        return self.predictor.digest if self.predictor else ""

    @property
    def weights_key(self) -> str:
        return weights_key(self.run, self.weights_hash, self.is_refit)


def weights_key(run: Run, weights_hash: str, is_refit: bool) -> str:
    return f"refit-{weights_hash}" if is_refit else run.key


class DataFacts(Struct, frozen=True):
    source: dict[str, Any]  # the sweep file's `data`, with every choice that the data made
    digest: str
    sizes: dict[str, int]  # of each part, as the first fold has them
    inputs: Inputs

    @property
    def folds(self) -> int:
        return int(self.source.get("folds", 1))

    @property
    def scored_rows(self) -> int:
        return self.sizes["validation"] + (self.sizes["train"] if self.folds > 1 else 0)


class Sweep(Struct, frozen=True):
    kind: Literal["sweep", "train"]
    name: str
    uid: str
    started: float
    file: str  # the sweep file as it was last run
    trainer: str
    trials: int | None  # None: as many as `timeout` allows
    metric: str
    goal: Goal
    swept: list[str]
    defaults: dict[str, Any]  # of the params, as they were when it began
    data: DataFacts | None  # None for an objective, which reads its own
    basis: str  # a hash of all that must stay the same for scores to compare
    origin: dict[str, str]  # user, git commit, processor and library versions
    state: SweepState = "running"
    reason: str = ""
    warnings: list[str] = []  # about the data
    unfit: list[int] = []  # trials that the edited file no longer describes
    numbered: int = 0  # how many trials it had when it last stopped, so that a lost one shows
    code: Code | None = None  # of `model` or `objective`. It is shown and copied, never run.
    format: int = FORMAT

    @property
    def task(self) -> str:
        return self.data.inputs.task if self.data else self.trainer


class Links(Struct, frozen=True):
    """Where MLflow last took the sweep."""

    uri: str = ""  # empty for the store's own database
    experiment_id: str = ""
    parent_run_id: str = ""
    model_uri: str = ""
    predictor: str = ""  # the digest of the one at `model_uri`
    run_ids: dict[str, str] = {}  # by run uid
