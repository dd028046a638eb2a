"""What a sweep file says, once it has been checked."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from mnist_exp.portable.own_code import Code
from mnist_exp.spec import ranges
from mnist_exp.spec.document import Node, dump
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space

FILE_FORMAT = 2  # of the files that we write
MAX_TRIALS = 100_000
NAMED_DATA = ("mnist", "fashion-mnist", "kmnist")
TEXT_TABLES = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".train", ".test")
TABLES = (*TEXT_TABLES, ".parquet", ".pq", ".xlsx", ".xlsm")
ARRAYS = "<arrays>"  # stands in a file for data that was passed from Python
NONE = "none"
Goal = Literal["maximize", "minimize"]
DENSE, KERAS, OBJECTIVE = "dense", "keras", "objective"  # the trainers
CODE_KEYS = {KERAS: "model", OBJECTIVE: "objective"}


def ask_for_goal(metric: Node, name: str) -> Exception:
    return metric.error(
        f"which way is better? Write {{name: {name}, goal: minimize}}, or maximize."
    )


def badness(goal: Goal, score: float) -> float:
    """A sort key that puts the best score first. It is never shown."""
    return -score if goal == "maximize" else score


@dataclass(frozen=True)
class DataSpec:
    """None leaves the choice to the data or, in a continued sweep, to what it began with."""

    train: str = "mnist"  # a named set, or an absolute path
    test: str | float | None = None  # a path, a share, or NONE
    label: str | None = None
    task: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    decimal: str | None = None
    validation: float | None = None  # a share below 1, else a count
    split_seed: int | None = None
    folds: int | None = None
    group: str | None = None  # a column, or NONE
    time: str | None = None
    copies: str | None = None
    positive: str | None = None
    types: Mapping[str, str] | None = None
    missing: tuple[str, ...] | None = None
    transposed: bool | None = None  # of IDX images, as EMNIST stores them
    white: float | None = None  # of pictures with more than 8 bits

    @property
    def test_path(self) -> str | None:
        return self.test if isinstance(self.test, str) and self.test != NONE else None

    def plain(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in asdict(self).items()
            if value is not None and (value != () or key == "missing")
        }


@dataclass(frozen=True)
class Confirm:
    top: int = 3
    seeds: int = 2  # 0: the best trial itself is the model
    is_adaptive: bool = False  # whether those two are only upper limits

    def plain(self) -> bool | dict[str, int]:
        is_spelled_out = self.seeds and not self.is_adaptive
        return {"top": self.top, "seeds": self.seeds} if is_spelled_out else self.is_adaptive


@dataclass(frozen=True)
class Threshold:
    """Where the positive class begins: at a probability, or at a precision or recall."""

    kind: Literal["probability", "precision", "recall"]
    value: float

    def plain(self) -> float | dict[str, float]:
        return self.value if self.kind == "probability" else {self.kind: self.value}


@dataclass(frozen=True)
class Spec:
    name: str
    data: DataSpec
    space: Space
    trials: int | None  # None: as many as `timeout` allows
    seed: int
    sampler: str
    pruner: str
    min_epochs: float
    metric: str | None  # None: the data decides
    confirm: Confirm
    start_from: tuple[Config, ...]
    timeout: float | None
    refit: bool | None  # None: only where rows are split by time
    threshold: Threshold | None
    is_exported: bool  # then it lists every param of the release that wrote it
    folder: Path  # of the file
    expect: Mapping[str, Node]
    trainer: str
    code: Code | None  # of `model` or `objective`
    goal: Goal | None  # of a metric that is not built in
    device: str
    trial_timeout: float | None
    root: Node = field(repr=False)

    def node(self, *path: str) -> Node:
        """Where the file sets a key, or the nearest place above it: for late error messages."""
        node = self.root
        for key in path:
            node = node.value.get(key, node) if isinstance(node.value, dict) else node
        return node

    def model_settings(self) -> dict[str, Any]:
        """The keys that shape the exported model beside its params, as a file spells them."""
        threshold = {"threshold": self.threshold.plain()} if self.threshold else {}
        return {"refit": bool(self.refit)} | threshold

    def as_yaml(self) -> str:
        """The file as it was understood, with options applied."""
        content = {
            "name": self.name,
            **({CODE_KEYS[self.trainer]: self.code.reference} if self.code else {}),
            "data": None if self.trainer == OBJECTIVE else self.data.plain(),
            "device": None if self.device == "auto" else self.device,
            "trials": self.trials,
            "seed": self.seed,
            "sampler": self.sampler,
            "pruner": self.pruner,
            "min_epochs": self.min_epochs or None,
            "metric": {"name": self.metric, "goal": self.goal} if self.goal else self.metric,
            "confirm": self.confirm.plain(),
            "timeout": self.timeout and f"{self.timeout:g}s",
            "trial_timeout": self.trial_timeout and f"{self.trial_timeout:g}s",
            "refit": self.refit or None,
            "threshold": self.threshold and self.threshold.plain(),
            "start_from": [dict(start) for start in self.start_from] or None,
            "params": {name: ranges.plain(form) for name, form in self.space.forms.items()},
        }
        return dump({key: value for key, value in content.items() if value is not None})
