"""`mnist-exp sweep DATA --label NAME` beside the defaults of boosting and RealMLP, on real tables.

TABLES is a folder of NAME.csv.gz files with the label last. SPLITS is how many splits of each.
RealMLP is slow, so it gets only the first split of tables with up to REALMLP_ROWS rows.
"""

import io
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import train_test_split

from benchmarks import measure
from benchmarks.measure import BIN
from benchmarks.replay.problems import TABLES

TEST_SHARE, MOST_CLASSES = 0.3, 30
# A frame with a column per class, or with one column of quantities; and the seconds to fit.
Tool = Callable[[pd.DataFrame, pd.DataFrame, bool, Path], tuple[pd.DataFrame, float]]


@dataclass(frozen=True)
class Score:
    loss: float  # log loss, or RMSE
    error: float  # the share that is wrong, or MAE
    seconds: float


def ours(
    train: pd.DataFrame, new: pd.DataFrame, has_classes: bool, folder: Path, *options: str
) -> tuple[pd.DataFrame, float]:
    train.to_csv(folder / "table.csv", index=False)
    new.to_csv(folder / "new.csv", index=False)
    command = BIN / "mnist-exp"
    seconds = measure.timed(
        [command, "sweep", "table.csv", "--label", train.columns[-1], *options], folder
    ).seconds
    measure.timed([command, "export", "table", "-o", "out"], folder)
    written = subprocess.run(
        [command, "predict", "out", "new.csv"], cwd=folder, capture_output=True, check=True
    )
    found = pd.read_csv(io.BytesIO(written.stdout))
    probabilities = found.filter(regex="^p_").rename(columns=lambda name: name[2:])
    return probabilities if has_classes else found[["prediction"]], seconds


def _fitted(
    model: Any, x: pd.DataFrame, y: pd.Series, new: pd.DataFrame
) -> tuple[pd.DataFrame, float]:
    began = time.monotonic()
    model.fit(x, y)
    seconds = time.monotonic() - began
    if hasattr(model, "predict_proba"):
        return pd.DataFrame(model.predict_proba(new), columns=model.classes_), seconds
    return pd.DataFrame(model.predict(new)), seconds


def catboost(
    train: pd.DataFrame, new: pd.DataFrame, has_classes: bool, folder: Path
) -> tuple[pd.DataFrame, float]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    texts = list(new.select_dtypes(exclude="number"))
    x, new = (
        f.fillna(dict.fromkeys(texts, "")).astype(dict.fromkeys(texts, object))
        for f in (train.iloc[:, :-1], new)
    )
    kind = CatBoostClassifier if has_classes else CatBoostRegressor
    return _fitted(
        kind(cat_features=texts, verbose=0, allow_writing_files=False), x, train.iloc[:, -1], new
    )


def lightgbm(
    train: pd.DataFrame, new: pd.DataFrame, has_classes: bool, folder: Path
) -> tuple[pd.DataFrame, float]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    both = pd.concat([train.iloc[:, :-1], new])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    both.columns = [f"x{index}" for index in range(both.shape[1])]
    model = (LGBMClassifier if has_classes else LGBMRegressor)(verbose=-1)
    return _fitted(model, both[: len(train)], train.iloc[:, -1], both[len(train) :])


def realmlp(
    train: pd.DataFrame, new: pd.DataFrame, has_classes: bool, folder: Path
) -> tuple[pd.DataFrame, float]:
    """Its tuned defaults, as the mean of five folds. It takes no gaps, so they get the median."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    both = pd.concat([train.iloc[:, :-1], new])
    both = both.fillna(train.iloc[:, :-1].median(numeric_only=True)).fillna("")
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    model = RealMLP_TD_Regressor(n_cv=5, random_state=0)
    if has_classes:  # its authors' settings for log loss
        model = RealMLP_TD_Classifier(
            n_cv=5, random_state=0, val_metric_name="cross_entropy", use_ls=False
        )
    return _fitted(model, both[: len(train)], train.iloc[:, -1], both[len(train) :])


TOOLS: dict[str, Tool] = {"mnist-exp": ours, "CatBoost": catboost, "LightGBM": lightgbm}


def _score(found: pd.DataFrame, y: pd.Series, has_classes: bool, seconds: float) -> Score:
    if not has_classes:
        return Score(
            metrics.root_mean_squared_error(y, found),
            metrics.mean_absolute_error(y, found),
            seconds,
        )
    chosen = found.to_numpy()[np.arange(len(y)), found.columns.get_indexer(y)]
    error = float((found.idxmax(axis=1).to_numpy() != y.to_numpy()).mean())
    return Score(float(-np.log(np.maximum(chosen, 1e-15)).mean()), error, seconds)


def run(scratch: Path) -> None:
    headings = " | ".join(f"{tool}: loss, error, s" for tool in TOOLS)
    print(f"| table | rows | {headings} | over CatBoost |")
    ratios: dict[str, list[float]] = {"classification": [], "regression": []}
    firsts: dict[str, list[Score]] = {}
    for path in sorted(TABLES.glob("*.csv.gz"), key=lambda path: path.stat().st_size):
        table, name = pd.read_csv(path), path.name.partition(".")[0]
        label = table.columns[-1]
        if has_classes := table[label].nunique() <= MOST_CLASSES:
            table[label] = table[label].astype(str)
        scores: dict[str, list[Score]] = {tool: [] for tool in TOOLS}
        for split in range(int(os.environ.get("SPLITS", 3))):
            strata = table[label] if has_classes else None
            train, test = train_test_split(
                table, test_size=TEST_SHARE, stratify=strata, random_state=split
            )
            (folder := scratch / f"{name}-{split}").mkdir()
            for tool, fit in TOOLS.items():
                found, seconds = fit(train, test.drop(columns=label), has_classes, folder)
                scores[tool].append(_score(found, test[label], has_classes, seconds))
            if split == 0 and len(table) <= float(os.environ.get("REALMLP_ROWS", "inf")):
                (folder := folder / "short").mkdir()
                given = train, test.drop(columns=label), has_classes, folder
                fits = ours(*given, "--trials", "2", "--set", "confirm=false"), realmlp(*given)
                others = [_score(found, test[label], has_classes, took) for found, took in fits]
                firsts[name] = [scores["mnist-exp"][0], *others]
        means = {
            tool: np.mean([(s.loss, s.error, s.seconds) for s in each], 0)
            for tool, each in scores.items()
        }
        ratio = means["mnist-exp"][0] / means["CatBoost"][0]
        ratios["classification" if has_classes else "regression"].append(ratio)
        cells = " | ".join("{:.4g}, {:.3g}, {:.0f}".format(*each) for each in means.values())
        print(f"| {name} | {len(table):,} | {cells} | {ratio:.2f} |", flush=True)
    for task, each in ratios.items():
        print(f"{task}: {statistics.geometric_mean(each):.3f} of CatBoost's loss" if each else "")
    print("| table | mnist-exp: loss, error, s | with two trials | RealMLP |")
    for name, row in firsts.items():
        cells = " | ".join(f"{each.loss:.4g}, {each.error:.3g}, {each.seconds:.0f}" for each in row)
        print(f"| {name} | {cells} |")
