"""The data sets and spaces on which searches are judged, and their recorded curves."""

import gzip
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml

from benchmarks import workloads
from mnist_exp.commands import starting
from mnist_exp.spec import loader
from mnist_exp.spec.document import Node

CURVES = Path(__file__).with_name("curves")
TABLES = Path(os.environ.get("TABLES", "tables"))  # NAME.csv.gz, with the label last


@dataclass(frozen=True)
class Problem:
    data: str
    space: str  # quickstart, wide (that of the speed benchmark) or init
    trials: int
    keys: dict[str, Any] = field(default_factory=dict)
    is_held_out: bool = False  # from all tuning of the search


PROBLEMS = {
    "mnist": Problem("mnist", "quickstart", 30),
    "2000-images": Problem("2000-images", "wide", 40),
    "churn": Problem("churn", "init", 60, {"metric": "val_roc_auc"}),
    "credit": Problem("credit", "init", 40, {"metric": "val_log_loss"}),
    "concrete": Problem("concrete", "init", 40),
    "ames": Problem("ames", "init", 40),
    "fashion": Problem(workloads.FASHION, "quickstart", 30, is_held_out=True),
    "satellite": Problem("satellite", "init", 40, {"metric": "val_log_loss"}, is_held_out=True),
}


def sweep_file(problem: Problem, scratch: Path) -> dict[str, Any]:
    if problem.space == "init":
        table, path = TABLES / f"{problem.data}.csv.gz", scratch / f"{problem.data}.yaml"
        settings = {"data.label": Node(label_of(table), "the benchmark")}
        starting.write(path, str(table), settings, note=lambda text: None)
        file = yaml.safe_load(path.read_text())
        file["data"]["train"] = str(table.resolve())
    elif problem.space == "wide":
        file = {"data": workloads.data_source(problem.data, scratch)}
        file["params"] = workloads.SPACE | {"epochs": 9}
    else:
        file = yaml.safe_load(loader.bundled()[problem.space].read_text()) | {"data": problem.data}
    return dict(file | {"trials": problem.trials} | problem.keys)


def label_of(table: Path) -> str:
    with gzip.open(table, "rt") as file:
        return file.readline().strip().rpartition(",")[2].strip('"')


class Curve(msgspec.Struct, array_like=True):
    config: dict[str, Any]
    scores: list[float]  # at each of `Recording.shares`; empty if it diverged
    smooth: list[float]  # log loss, or RMSE
    final: float | None  # of the weights that were kept


class Recording(msgspec.Struct):
    """All that a replay needs, so that it needs no data."""

    params: str  # the sweep file's, as YAML
    task: str
    defaults: dict[str, Any]
    metric: str
    smooth_metric: str
    examples: int
    validation: int
    inputs: int
    outputs: int
    folds: int
    is_image: bool
    standard_error: float
    shares: list[float]  # of a trial's length
    curves: list[Curve]
    repeats: list[Curve]  # one of the best configs on other seeds

    def save(self, name: str) -> None:
        content = gzip.compress(msgspec.json.encode(self), mtime=0)
        (CURVES / f"{name}.json.gz").write_bytes(content)

    @classmethod
    def load(cls, name: str) -> "Recording":
        content = gzip.decompress((CURVES / f"{name}.json.gz").read_bytes())
        return msgspec.json.decode(content, type=cls)
