"""Records made up for tests of what is computed from them."""

from functools import reduce
from typing import get_args

from mnist_exp.portable.predictor import Decision, Inputs, Predictor, Temperature
from mnist_exp.report import charts, page
from mnist_exp.report.sketch import Part, Sketch
from mnist_exp.spec import loader
from mnist_exp.spec.sweep import DENSE
from mnist_exp.store.history import History
from mnist_exp.store.records import DataFacts, Result, Run, Sweep
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.trainers.catalogue import PARAMS
from mnist_exp.trainers.reports import Outcome, Point

ORIGIN = dict.fromkeys(("user", "git_commit", "processor", "tensorflow", "numpy", "mnist-exp"), "x")


def load(source, **options):
    return loader.load(source, PARAMS, **options)


def point_of(epoch, score):
    values = {"train_loss": 1 / epoch, "val_loss": 1.1 / epoch} | dict.fromkeys(METRICS, score)
    return Point(10 * epoch, 100 * epoch, float(epoch), 1000.0 + epoch, values)


def outcome_of(score):
    return Outcome(score, 0.01, 0.3, dict.fromkeys(METRICS, score), Temperature(1.0), 3, "hash")


def run_of(number, config, score, curve=None):
    """Complete with this score, or diverged if it is None."""
    size = 100 + 50 * sum(config.get("hidden_sizes", ()))
    facts = ("trial", number, number, dict(config), f"{number:032x}", size, 1000.0 + number, "b")
    if score is None:
        return Run(*facts, state="diverged", reason="not finite", ended=1001.0 + number)
    points = [point_of(n, value) for n, value in enumerate(curve or [score * 0.9, score, score], 1)]
    outcome = outcome_of(score)
    return Run(
        *facts, state="complete", curve=points, outcome=outcome, seconds=1.0, ended=1001.0 + number
    )


def history_of(spec, runs, classes=("a", "b"), metric="val_accuracy"):
    inputs = Inputs(task="classification", classes=list(classes))
    sizes = {"train": 5000, "validation": 1000, "test": 1000}
    sweep = Sweep(
        kind="sweep",
        name=spec.name,
        uid="f" * 32,
        started=1000.0,
        file=spec.as_yaml(),
        trainer=DENSE,
        trials=len(runs) or spec.trials,
        metric=metric,
        goal=METRICS[metric].goal,
        swept=spec.space.swept,
        defaults={},
        data=DataFacts(spec.data.plain(), "digest", sizes, inputs),
        basis="b",
        origin=ORIGIN,
    )
    return History(sweep, {run.key: run for run in runs})


def result_of(history, run, **fields):
    predictor = Predictor.of(
        history.sweep.data.inputs, Temperature(1.0), Decision(), "hash", b"model"
    )
    return Result([run], [], predictor, ORIGIN, **fields)


def rendered(history):
    parts = (charts.sketch(part, history, has_model=False) for part in get_args(Part))
    return page.render(history, None, reduce(Sketch.merged, parts))
