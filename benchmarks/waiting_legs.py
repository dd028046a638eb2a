"""Preloaded into Dask workers: legs that wait as long as training would take, and do no sums."""

import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mnist_exp.portable.predictor import Temperature
from mnist_exp.trainers.dense.network import Network
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.trainers.learning import NetworkState, weights_hash
from mnist_exp.trainers.protocol import Leg
from mnist_exp.trainers.reports import LegReport, Outcome, Point
from mnist_exp.workers import cluster

_numbers: dict[int, int] = {}


def wait_leg(
    self: DenseTrainer, leg: Leg, state: NetworkState | None
) -> tuple[LegReport, NetworkState]:
    began, plan, start = time.time(), self.plan(leg.config), state.step if state else 0
    # A cluster's machines are uneven: one in sixteen here is a third as fast.
    pace = 3 if _numbers.setdefault(threading.get_ident(), len(_numbers)) % 16 == 0 else 1
    time.sleep(pace * plan.seconds(leg.stop - start))
    # As on MNIST, larger networks and middling rates score better.
    error = 0.02 + 0.01 * abs(math.log10(leg.config["learning_rate"]) + 2.7) + 10 / plan.size**0.6
    score = 1 - error - np.random.default_rng([leg.seed, leg.stop]).uniform(0, 0.01)
    per_epoch = plan.steps_per_epoch
    steps = {
        *range(start + per_epoch, leg.stop + 1, per_epoch),
        *(s for s in leg.extra_points if s > start),
    }
    values = {"train_loss": 0.1, "val_loss": 0.1, "val_accuracy": score, "val_log_loss": 1 - score}
    points = [
        Point(n, plan.examples_seen(n), n / per_epoch, time.time(), values) for n in sorted(steps)
    ]
    outcome, weights = None, {}
    if leg.stop == plan.steps:
        shape = self.data.x.shape[1], self.data.task.outputs
        weights = Network.of(leg.config).init(leg.config, *shape, leg.seed)
        digest = weights_hash(list(weights.values()))
        outcome = Outcome(score, 0.002, 0.1, values, Temperature(1.0), points[-1].epoch, digest)
    with Path(f"legs-{os.getpid()}.txt").open("a") as file:
        file.write(f"{began} {time.time()}\n")
    return LegReport(points, time.time() - began, "", outcome), NetworkState(leg.stop, weights, {})


class InThread:
    """In place of a Dask worker's processes, of which hundreds would not fit one machine."""

    def __init__(self, size: int, environment: object) -> None:
        self.trainer: Any = None

    def share(self, trainer: DenseTrainer) -> None:
        self.trainer = trainer

    def run_leg(self, leg: Leg, state: NetworkState | None) -> tuple[LegReport, NetworkState]:
        return wait_leg(self.trainer, leg, state)

    def call(self, job: Callable[..., Any], *args: Any) -> Any:
        return job(self.trainer, *args)

    def close(self) -> None:
        self.trainer = None


vars(cluster)["LocalWorkers"] = InThread
