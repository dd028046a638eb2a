"""Preloaded into Dask workers: legs that wait as long as training would take, and do no sums."""

import math
import os
import threading
import time
from pathlib import Path

import numpy as np

from mnist_exp.data.dataset import Dataset
from mnist_exp.store.records import Outcome, Point
from mnist_exp.training import jobs, randomness
from mnist_exp.training.jobs import Leg, LegReport, State
from mnist_exp.training.plan import Plan

_numbers: dict[int, int] = {}


def wait_leg(data: Dataset, leg: Leg, state: State | None) -> tuple[LegReport, State]:
    began, plan, start = time.time(), Plan.of(leg.config, data), state.step if state else 0
    # A cluster's machines are uneven: one in sixteen here is a third as fast.
    pace = 3 if _numbers.setdefault(threading.get_ident(), len(_numbers)) % 16 == 0 else 1
    time.sleep(pace * plan.seconds(leg.stop - start))
    # As on MNIST, larger networks and middling rates score better.
    error = (
        0.02 + 0.01 * abs(math.log10(leg.config["learning_rate"]) + 2.7) + 10 / plan.weights**0.6
    )
    score = 1 - error - np.random.default_rng([leg.seed, leg.stop]).uniform(0, 0.01)
    per_epoch = plan.steps_per_epoch
    steps = {
        *range(start + per_epoch, leg.stop + 1, per_epoch),
        *(s for s in leg.extra_points if s > start),
    }
    points = [
        Point(n, plan.examples_seen(n), n / per_epoch, 0.1, 0.1, score, score, time.time())
        for n in sorted(steps)
    ]
    outcome, weights = None, []
    if leg.stop == plan.steps:
        outcome = Outcome(score, score, 0.1, 1.0, points[-1].epoch, "waited")
        shapes = randomness.layer_shapes(leg.config, data.train.x.shape[1], data.classes)
        weights = [
            np.zeros(shape, np.float32) for kernel in shapes for shape in (kernel, kernel[1])
        ]
    with Path(f"legs-{os.getpid()}.txt").open("a") as file:
        file.write(f"{began} {time.time()}\n")
    return LegReport(points, time.time() - began, "", outcome), State(leg.stop, weights, [])


jobs.run_leg = wait_leg
