"""Regret against training cost, as means over many seeds."""

import math
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna

from benchmarks.replay import searches
from benchmarks.replay.problems import PROBLEMS
from benchmarks.replay.surrogate import surrogate
from mnist_exp import machine
from mnist_exp.arrays import Array
from mnist_exp.spec.params import as_config

SEEDS = 50


@dataclass(frozen=True)
class Judged:
    cost: float
    complete: float
    costs: Array  # each at which some seed found a better config
    regrets: Array  # the mean from there on
    worst: float  # the final regret of the worst seed

    def cost_to(self, regret: float) -> float:
        """From where on the mean regret stays at or below this."""
        above = np.flatnonzero(self.regrets > regret * (1 + 1e-9))
        index = above[-1] + 1 if len(above) else 0
        return float(self.costs[index]) if index < len(self.costs) else math.inf


def judge(name: str, search: str, seeds: int = SEEDS) -> Judged:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    model, run = surrogate(name), searches.PEERS.get(search, searches.ours)
    with warnings.catch_warnings(action="ignore"):
        traces = [run(model, PROBLEMS[name].trials, seed) for seed in range(seeds)]
    # Until a search has completed a trial, it has no better than a config picked blindly.
    blind = np.mean([model.regret(as_config(curve.config)) for curve in model.recording.curves])
    costs = np.unique([cost for trace in traces for cost, _ in trace.found])
    regrets = []
    for trace in traces:
        spent, found = zip(*trace.found, strict=True)
        regrets.append(np.array([blind, *found])[np.searchsorted(spent, costs, "right")])
    return Judged(
        cost=float(np.mean([trace.cost for trace in traces])),
        complete=float(np.mean([trace.complete for trace in traces])),
        costs=costs,
        regrets=np.mean(regrets, 0),
        worst=max(float(each[-1]) for each in regrets),
    )


def _rows(name: str) -> list[str]:
    judged = {search: judge(name, search) for search in ("mnist-exp", *searches.PEERS)}
    peer = min((judged[each] for each in searches.PEERS), key=lambda each: each.regrets[-1])
    rows = []
    for search, each in judged.items():
        reach = each.cost_to(peer.regrets[-1]) / peer.cost if search == "mnist-exp" else None
        cells = [
            name + " (held out)" * PROBLEMS[name].is_held_out,
            search,
            f"{each.regrets[-1]:.3g}",
            f"{each.worst:.3g}",
            f"{each.cost:.1f}",
            f"{each.complete:.1f}",
            "" if reach is None else "never" if reach == math.inf else f"{reach:.2f}",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return rows


def run(scratch: Path) -> None:
    print("| data | search | regret | worst seed | cost | complete ", end="")
    print("| cost to the best peer's regret, over its cost |\n" + "|---" * 7 + "|")
    names = os.environ.get("PROBLEMS", " ".join(PROBLEMS)).split()
    with ProcessPoolExecutor(machine.usable_cores()) as pool:
        for rows in pool.map(_rows, names):
            print("\n".join(rows), flush=True)
