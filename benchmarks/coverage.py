"""On made-up data, whose truth is known: does the interval cover the score on fresh data?"""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mnist_exp import machine
from mnist_exp.arrays import Array
from mnist_exp.commands import assessing
from mnist_exp.commands.request import Request
from mnist_exp.commands.setup import set_up
from mnist_exp.data import unlabelled
from mnist_exp.portable import serving
from mnist_exp.spec.document import Node
from mnist_exp.trainers.dense import views
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.trainers.protocol import Leg

SEEDS, ROWS, FRESH_ROWS, COLUMNS = 40, 1500, 30_000, 6
PARAMS = {"hidden_sizes": [32], "learning_rate": 0.01, "batch_size": 64, "epochs": 12}
Maker = Callable[[np.random.Generator, int, bool], pd.DataFrame]


def _frame(rng: np.random.Generator, x: Array, shift: Array | float = 0) -> pd.DataFrame:
    logits = 1.5 * x[:, 0] - x[:, 1] + x[:, 2] * x[:, 3] + shift
    return pd.DataFrame(x).add_prefix("x").assign(label=(logits > rng.logistic(size=len(x))) * 1)


def plain(rng: np.random.Generator, rows: int, is_fresh: bool) -> pd.DataFrame:
    return _frame(rng, rng.normal(size=(rows, COLUMNS)))


def imbalanced(rng: np.random.Generator, rows: int, is_fresh: bool) -> pd.DataFrame:
    return _frame(rng, rng.normal(size=(rows, COLUMNS)), -3.3)


def repeated(rng: np.random.Generator, rows: int, is_fresh: bool) -> pd.DataFrame:
    frame = plain(rng, rows // 3, is_fresh)
    return pd.concat([frame] * 3).sample(frac=1, random_state=0)


def grouped(rng: np.random.Generator, rows: int, is_fresh: bool) -> pd.DataFrame:
    """Each patient has ten rows, with a look and a leaning of their own."""
    patients = np.arange(rows) // 10
    x = rng.normal(size=(rows // 10, COLUMNS))[patients] + rng.normal(0, 0.3, (rows, COLUMNS))
    return _frame(rng, x, rng.normal(0, 1.5, rows // 10)[patients]).assign(patient_id=patients)


def drifting(rng: np.random.Generator, rows: int, is_fresh: bool) -> pd.DataFrame:
    """The effect of a column fades with time. Fresh rows are from the next tenth of the time."""
    days = np.sort(rng.integers(1000, 1100, rows) if is_fresh else rng.integers(1000, size=rows))
    x = rng.normal(size=(rows, COLUMNS))
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")
    return _frame(rng, x, -2 * x[:, 0] * days / 1000).assign(day=dates)


@dataclass(frozen=True)
class Outcome:
    metric: str
    is_covered: bool
    width: float
    optimism: float  # the test score minus the fresh one
    rate_error: float  # the mean probability minus the real rate


def _one(make: Maker, seed: int) -> Outcome:
    rng = np.random.default_rng(seed)
    label = {"data.label": Node("label", "the benchmark")}
    setup = set_up(Request.of({"params": PARAMS}, make(rng, ROWS, False), label))
    data, trainer, config = setup.data, setup.trainer, setup.spec.space.only()
    assert data is not None and isinstance(trainer, DenseTrainer)
    report, state = trainer.run_leg(Leg(config, seed, trainer.plan(config).steps), None)
    assert state is not None
    outcome, saved = report.outcome, trainer.save(config, state)
    assert outcome is not None
    if setup.spec.refit and (refit := trainer.refit(config, seed, outcome.epoch)):
        saved = refit[0]
    network = views.keras_model(config, saved, data.inputs, outcome.calibration)
    test, metric = data.splits.test, trainer.metric
    tested = data.task.decided(serving.run_network(network, data.x[test]), outcome.decision)
    low, high = assessing.assess(data, metric, tested, None).interval or (0, 0)

    fresh = make(rng, FRESH_ROWS, True)
    values = serving.run_network(network, unlabelled.from_python(fresh, data.inputs).x)
    truth = metric.value(data.task.decided(values, outcome.decision), fresh.label.to_numpy())
    optimism = metric.value(tested, data.y[test]) - truth
    rate_error = float(values[:, 1].mean() - fresh.label.mean())
    return Outcome(metric.name, low <= truth <= high, high - low, optimism, rate_error)


def run(scratch: Path) -> None:
    os.environ.update(DenseTrainer.environment.variables)
    print(
        "| data | metric | covered | width | test minus fresh | mean probability minus rate ",
        end="",
    )
    print("| seeds within 0.02 |\n" + "|---" * 7 + "|")
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(machine.usable_cores(), context) as pool:
        for make in (plain, imbalanced, repeated, grouped, drifting):
            found = list(pool.map(_one, [make] * SEEDS, range(SEEDS)))
            errors = np.array([each.rate_error for each in found])
            cells = [
                make.__name__,
                found[0].metric,
                f"{sum(each.is_covered for each in found)} of {SEEDS}",
                f"{np.mean([each.width for each in found]):.2f}",
                f"{np.mean([each.optimism for each in found]):+.3f}",
                f"{errors.mean():+.3f}",
                str((np.abs(errors) <= 0.02).sum()),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
