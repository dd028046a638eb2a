"""Train a few hundred configs in full, and keep their learning curves."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.replay import problems
from benchmarks.replay.problems import PROBLEMS, Curve, Recording
from mnist_exp import machine
from mnist_exp.commands.request import Request
from mnist_exp.commands.setup import Setup, set_up
from mnist_exp.spec import ranges
from mnist_exp.spec.document import dump
from mnist_exp.spec.params import Config, as_config
from mnist_exp.spec.space import Axis, Space
from mnist_exp.spec.sweep import badness
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.trainers.protocol import Leg, Trainer
from mnist_exp.trainers.reports import LegReport
from mnist_exp.workers.local import LocalWorkers

# Few random configs are good, so the rest lie around the best ones, where searches are decided.
RANDOM, NEAR_THE_BEST, BEST, REPEATS = 140, 60, 10, 6
SHARES = [1 / 27, 2 / 27, *(ninths / 9 for ninths in range(1, 10))]


def uniform(axis: Axis, rng: np.random.Generator) -> Any:
    leaf = axis.leaf
    if isinstance(leaf, ranges.Choices):
        return leaf.choices[rng.integers(len(leaf.choices))]
    if leaf.log:
        return leaf.nearest(math.exp(rng.uniform(math.log(leaf.low), math.log(leaf.high))))
    slack = 0.5 * (leaf.step or leaf.whole)
    return leaf.nearest(rng.uniform(leaf.low - slack, leaf.high + slack))


def _varied(space: Space, config: Config, rng: np.random.Generator) -> Config:
    """With about a third of its values drawn anew."""

    def pick(axis: Axis) -> Any:
        value = axis.value_in(config)
        return value if value in axis.leaf and rng.random() > 1 / 3 else uniform(axis, rng)

    return space.draw(pick)


def _train(trainer: Trainer, config: Config, seed: int) -> LegReport:
    steps = trainer.plan(config).steps
    points = tuple(max(1, round(share * steps)) for share in SHARES)
    return trainer.run_leg(Leg(config, seed, steps, points), None)[0]


def _curve(setup: Setup, config: Config, report: LegReport) -> Curve:
    if report.outcome is None:
        return Curve(dict(config), [], [], None)
    steps = [point.step for point in report.points]

    def series(name: str) -> list[float]:
        values = [point.values[name] for point in report.points]
        return [float(f"{v:.5g}") for v in np.interp(np.array(SHARES) * steps[-1], steps, values)]

    assert setup.data is not None
    names = str(setup.spec.metric), setup.data.task.smooth.name
    return Curve(dict(config), series(names[0]), series(names[1]), report.outcome.score)


def record(name: str, scratch: Path) -> None:
    setup = set_up(Request.of(problems.sweep_file(PROBLEMS[name], scratch), None, {}))
    space, data, trainer = setup.spec.space, setup.data, setup.trainer
    assert data is not None and isinstance(trainer, DenseTrainer)
    rng = np.random.default_rng(0)
    errors: list[float] = []
    with LocalWorkers(machine.usable_cores(), trainer.environment) as workers:
        workers.share(trainer)

        def train(configs: list[Config]) -> list[Curve]:
            jobs = [workers.submit(_train, each, int(rng.integers(2**31))) for each in configs]
            reports = [job.result() for job in jobs]
            errors[:] = [each.outcome.standard_error for each in reports if each.outcome]
            return [_curve(setup, *pair) for pair in zip(configs, reports, strict=True)]

        def best(curves: list[Curve]) -> list[Config]:
            sound = [curve for curve in curves if curve.final is not None]
            sound.sort(key=lambda curve: badness(trainer.metric.goal, curve.final or 0))
            return [as_config(curve.config) for curve in sound[:BEST]]

        curves = train([space.draw(lambda axis: uniform(axis, rng)) for _ in range(RANDOM)])
        for _ in range(2):
            leaders = best(curves)
            curves += train(
                [_varied(space, leaders[n % BEST], rng) for n in range(NEAR_THE_BEST // 2)]
            )
        repeats = train(best(curves)[:1] * REPEATS)
    Recording(
        params=dump({"params": {key: ranges.plain(form) for key, form in space.forms.items()}}),
        task=data.task.name,
        defaults=dict(space.defaults),
        metric=trainer.metric.name,
        smooth_metric=data.task.smooth.name,
        examples=trainer.plan(leaders[0]).examples,
        validation=len(data.splits.validation),
        inputs=int(data.varying.sum()),
        outputs=data.task.outputs,
        folds=data.splits.folds,
        is_image=data.inputs.image is not None,
        standard_error=float(np.mean(errors)),
        shares=SHARES,
        curves=curves,
        repeats=repeats,
    ).save(name)


def run(scratch: Path) -> None:
    for name in os.environ.get("PROBLEMS", " ".join(PROBLEMS)).split():
        record(name, scratch)
        print(f"recorded {name}", flush=True)
