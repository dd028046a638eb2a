"""The sweep that `init` writes, against MLPClassifier under RandomizedSearchCV in the same time."""

import json
import statistics
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import loguniform
from sklearn import datasets
from sklearn.model_selection import RandomizedSearchCV, ShuffleSplit, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import measure
from benchmarks.measure import BIN
from benchmarks.workloads import FASHION
from mnist_exp import machine
from mnist_exp.data import sources
from mnist_exp.spec.sweep import DataSpec

SPLITS = 4
SPACE = {
    "mlpclassifier__hidden_layer_sizes": [(32,), (64,), (128,), (256,), (128, 64), (256, 128)],
    "mlpclassifier__activation": ["relu", "tanh"],
    "mlpclassifier__alpha": loguniform(1e-5, 1),
    "mlpclassifier__learning_rate_init": loguniform(5e-4, 1e-2),
}


def _ours(folder: Path, *init: str) -> tuple[float, float]:
    measure.timed([BIN / "mnist-exp", "init", *init], folder)
    seconds = measure.timed([BIN / "mnist-exp", "sweep", "sweep.yaml", "--json"], folder).seconds
    result = json.loads((folder / "output.txt").read_text().splitlines()[-1])
    return result["best"]["test_accuracy"], seconds


def _theirs(x: Any, y: Any, x_test: Any, y_test: Any, seconds: float) -> float:
    """Rounds of the search until the time is used up. The last round and the refit are free."""
    is_large = len(y) > 10_000
    model = make_pipeline(StandardScaler(), MLPClassifier(early_stopping=is_large, random_state=0))
    folds = ShuffleSplit(1, test_size=0.1, random_state=0) if is_large else 3
    deadline, cores = time.time() + seconds, machine.usable_cores()
    rounds: list[Any] = []
    while time.time() < deadline:
        search = RandomizedSearchCV(
            model,
            SPACE,
            n_iter=cores,
            cv=folds,
            n_jobs=cores,
            refit=False,
            random_state=len(rounds),
        )
        rounds.append(search.fit(x, y))
    best = max(rounds, key=lambda search: search.best_score_)
    return float(model.set_params(**best.best_params_).fit(x, y).score(x_test, y_test))


def run(scratch: Path) -> None:
    warnings.simplefilter("ignore")
    print("| data | seconds | mnist-exp | scikit-learn | won, tied, lost |\n|---|---|---|---|---|")
    for name in ("wine", "breast_cancer", "digits"):
        frame, rows = getattr(datasets, f"load_{name}")(as_frame=True).frame, []
        for split in range(SPLITS):
            (folder := scratch / f"{name}-{split}").mkdir()
            parts = train_test_split(
                frame, test_size=0.25, stratify=frame.target, random_state=split
            )
            for part, file in zip(parts, ("train.csv", "test.csv"), strict=True):
                part.to_csv(folder / file, index=False)
            ours, seconds = _ours(folder, "--data", "train.csv", "--set", "data.test=test.csv")
            arrays = [
                each for p in parts for each in (p.drop(columns="target").values, p.target.values)
            ]
            rows.append(
                (seconds, ours, _theirs(arrays[0], arrays[1], arrays[2], arrays[3], seconds))
            )
        _show(name, rows)

    (folder := scratch / "fashion").mkdir()
    ours, seconds = _ours(folder, "--data", FASHION)
    reading = sources.read(DataSpec(FASHION))
    assert reading.test is not None
    x, x_test = (
        np.asarray(p.x, np.float32).reshape(-1, 784) for p in (reading.train, reading.test)
    )
    theirs = _theirs(x, reading.train.labels, x_test, reading.test.labels, seconds)
    _show("Fashion-MNIST", [(seconds, ours, theirs)])


def _show(name: str, rows: list[tuple[float, float, float]]) -> None:
    seconds, ours, theirs = map(statistics.fmean, zip(*rows, strict=True))
    signs = [np.sign(round(mine - other, 9)) for _, mine, other in rows]
    tally = ", ".join(str(signs.count(sign)) for sign in (1, 0, -1))
    print(f"| {name} | {seconds:.0f} | {ours:.4f} | {theirs:.4f} | {tally} |", flush=True)
