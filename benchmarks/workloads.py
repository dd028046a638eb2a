"""The work that is timed, written out once for mnist-exp and once for the peers."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mnist_exp import machine
from mnist_exp.data import sources
from mnist_exp.data.dataset import Dataset
from mnist_exp.data.prepare import prepare
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.trainers import scaling

FASHION = os.environ.get("FASHION_MNIST", "fashion-mnist")  # a folder, where there is no network
SPACE = {
    "learning_rate": {"low": 1e-4, "high": 1e-1, "log": True},
    "init_stddev": {"low": 0.005, "high": 1, "log": True},
    "hidden_sizes": {
        "depth": {"low": 1, "high": 3},
        "width": {"low": 32, "high": 512, "log": True},
    },
    "activation": {"choices": ["relu", "sigmoid", "tanh"]},
    "loss": {"choices": ["cross_entropy", "mse"]},
}


@dataclass(frozen=True)
class Workload:
    trials: int
    epochs: int
    is_given: bool = False  # the same configs for every tool, and no pruning
    data: str = "mnist"
    batch_size: int = 128
    on_server: bool = False


WORKLOADS = {
    "given": Workload(24, 5, is_given=True),
    "search": Workload(40, 9),
    "tiny": Workload(200, 9, data="2000-images"),
    "fashion": Workload(10, 3, is_given=True, data=FASHION),
    "wide-table": Workload(10, 5, is_given=True, data="wide-table"),
    "batch-10": Workload(6, 1, is_given=True, batch_size=10),
    "batch-1024": Workload(10, 5, is_given=True, batch_size=1024),
    "server": Workload(60, 9, data="2000-images", on_server=True),
}


def given_configs(count: int, seed: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng(seed)

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    return [
        {
            "learning_rate": log_uniform(1e-4, 1e-1),
            "init_stddev": log_uniform(0.005, 1),
            "hidden_sizes": [round(log_uniform(32, 512)) for _ in range(rng.integers(1, 4))],
            "activation": str(rng.choice(["relu", "sigmoid", "tanh"])),
            "loss": str(rng.choice(["cross_entropy", "mse"])),
        }
        for _ in range(count)
    ]


@cache
def data_source(name: str, scratch: Path) -> str:
    if name == "2000-images":
        mnist = sources.read(DataSpec())
        assert mnist.test is not None
        x, x_test = np.asarray(mnist.train.x), np.asarray(mnist.test.x)
        np.savez(
            scratch / name,
            x_train=x[:2000],
            y_train=mnist.train.labels[:2000],
            x_test=x_test[:1000],
            y_test=mnist.test.labels[:1000],
        )
        return str(scratch / f"{name}.npz")
    if name == "wide-table":
        import pandas as pd

        rng = np.random.default_rng(0)
        x = rng.standard_normal((10_000, 2000), np.float32)
        label = (x[:, :40] @ rng.standard_normal((40, 5))).argmax(1)
        frame = pd.DataFrame(x).add_prefix("x").assign(label=label)
        frame.to_parquet(scratch / f"{name}.parquet")
        return str(scratch / f"{name}.parquet")
    return name


@cache
def dataset(name: str, scratch: Path) -> Dataset:
    return prepare(DataSpec(data_source(name, scratch), folds=1)).dataset


def write(work: Workload, seed: int, folder: Path, **peer_settings: str) -> None:
    configs = given_configs(work.trials, seed) if work.is_given else []
    common = {"batch_size": work.batch_size, "epochs": work.epochs}
    source = {"train": data_source(work.data, folder.parent), "folds": 1}
    file = {"data": source, "trials": work.trials, "seed": seed}
    data = dataset(work.data, folder.parent)
    kind = "unit" if data.inputs.is_8bit else "standard"
    file |= {"name": folder.name, "confirm": False, "params": SPACE | common | {"scaling": kind}}
    file |= {"start_from": configs, "pruner": "none"} if configs else {}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(file))

    job = {
        "trials": work.trials,
        "seed": seed,
        "configs": configs,
        "workers": machine.usable_cores(),
    }
    (folder / "job.json").write_text(json.dumps(job | common | peer_settings))
    train, validation, is_8bit = data.splits.train, data.splits.validation, data.inputs.is_8bit
    offset, factor = scaling.fit(kind, data.flat, train, data.varying, is_8bit)
    np.savez(
        folder / "split.npz",
        x=data.flat[train],
        y=data.y[train],
        x_val=data.flat[validation],
        y_val=data.y[validation],
        offset=offset[:1] if is_8bit else offset,
        factor=factor[:1] if is_8bit else factor,
    )
