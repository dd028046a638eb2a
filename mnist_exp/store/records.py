"""What the store holds. Changing these types changes the format: see docs/store.md."""

from typing import Any, Literal

from msgspec import Struct

from mnist_exp.spec.params import Config

RunKind = Literal["trial", "confirm", "train"]
RunState = Literal["running", "interrupted", "complete", "pruned", "diverged", "failed"]
SweepState = Literal["running", "interrupted", "complete", "failed"]


class Point(Struct, frozen=True, array_like=True):
    step: int  # updates so far
    examples: int
    epoch: float
    train_loss: float  # mean over the updates since the point before
    val_loss: float
    val_accuracy: float
    score: float  # the sweep's metric
    time: float


class Outcome(Struct, frozen=True):
    """The weights that a complete run kept."""

    score: float
    val_accuracy: float
    log_loss: float  # of the calibrated probabilities; it breaks ties in the score
    temperature: float
    epoch: float
    weights_hash: str


class TestScore(Struct, frozen=True):
    accuracy: float
    score: float


def run_key(kind: RunKind, trial: int, seed: int) -> str:
    return f"{kind}-{trial:04d}" + (f"-{seed}" if kind == "confirm" else "")


class Run(Struct, frozen=True):
    kind: RunKind
    trial: int  # a confirming run has the number of the trial that it confirms
    seed: int
    params: dict[str, Any]
    uid: str
    weights: int  # how many the network has
    started: float
    protected: bool = False  # from `start_from`, so never pruned
    state: RunState = "running"
    reason: str = ""
    rungs: dict[int, float] = {}  # level n is at a share of 3**-n of the trial's length
    curve: list[Point] = []
    outcome: Outcome | None = None
    test: TestScore | None = None
    seconds: float = 0.0
    ended: float | None = None

    @property
    def key(self) -> str:
        return run_key(self.kind, self.trial, self.seed)

    @property
    def config(self) -> Config:
        return {k: tuple(v) if isinstance(v, list) else v for k, v in self.params.items()}

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "interrupted")

    @property
    def score(self) -> float | None:
        if self.outcome:
            return self.outcome.score
        return self.rungs[min(self.rungs)] if self.state == "pruned" else None


class Finalist(Struct, frozen=True):
    trial: int
    mean: float | None  # None: it diverged or failed on a fresh seed
    deviation: float | None
    count: int


class Mistake(Struct, frozen=True):
    label: int
    guess: int
    confidence: float
    pixels: bytes  # 8-bit, in the shape of the data's images


class Winner(Struct, frozen=True):
    run: str  # the key of the run whose weights are the model
    runs: list[str]  # every run of the winning config whose score was counted
    finalists: list[Finalist] = []
    baseline: float | None = None  # the test score of always guessing the largest class
    confusion: list[list[int]] = []  # [label][guess], on the test set
    mistakes: list[Mistake] = []
    importance: dict[str, float] = {}


class DataFacts(Struct, frozen=True):
    source: dict[str, Any]  # the sweep file's `data`
    digest: str
    sizes: tuple[int, int, int]  # training, validation, test
    validation_counts: list[int]  # per class
    inputs: dict[str, Any]


class Sweep(Struct, frozen=True):
    kind: Literal["sweep", "train"]
    name: str
    uid: str
    started: float
    file: str  # the sweep file as it was last run
    trials: int
    metric: str
    swept: list[str]
    defaults: dict[str, str]  # of the params whose default the data decides
    data: DataFacts
    origin: dict[str, str]  # user, git commit, processor and library versions
    state: SweepState = "running"
    reason: str = ""
    unfit: list[int] = []  # trials that the edited file no longer describes
    winner: Winner | None = None

    @property
    def test_metric(self) -> str:
        return self.metric.replace("val_", "test_")


class Links(Struct, frozen=True):
    """Where MLflow last took the sweep."""

    uri: str = ""  # empty for the store's own database
    experiment_id: str = ""
    parent_run_id: str = ""
    model_uri: str = ""
    run_ids: dict[str, str] = {}  # by run uid
