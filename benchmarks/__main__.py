"""python -m benchmarks [WHAT ...]"""

import argparse
import compileall
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    accuracy,
    cluster,
    commands,
    coverage,
    folds,
    own_code,
    recipes,
    scale,
    scikit,
    seeds,
    soak,
    speed,
    tables,
)
from benchmarks.measure import ENV
from benchmarks.replay import judging, recording
from benchmarks.workloads import WORKLOADS
from mnist_exp import machine

OTHERS: dict[str, Callable[[Path], None]] = {
    "record": recording.run,
    "replay": judging.run,
    "accuracy": accuracy.run,
    "recipes": recipes.run,
    "tables": tables.run,
    "models": own_code.models,
    "objective": own_code.objective,
    "memory": own_code.memory,
    "commands": commands.run,
    "folds": folds.run,
    "coverage": coverage.run,
    "quickstart": seeds.run,
    "scikit": scikit.run,
    "scale": scale.run,
    "kills": soak.kills,
    "long": soak.long_sweep,
    "dask": cluster.against_local,
    "simulated": cluster.simulated,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("what", nargs="*", help=f"of {', '.join([*WORKLOADS, *OTHERS])}")
    parser.add_argument("--seeds", type=int, help="at most so many per tool")
    parser.add_argument("--tools", nargs="+", help="of cli, cold, python, tuned, usual, hyperband")
    options = parser.parse_args()
    if unknown := set(options.what) - {*WORKLOADS, *OTHERS}:
        parser.error(f"unknown: {', '.join(unknown)}")
    os.environ.update(ENV)
    compileall.compile_dir(Path(machine.__file__).parent, quiet=1)  # as pip does with a wheel
    print(f"{machine.processor()}, {machine.usable_cores()} cores", flush=True)
    for name in options.what or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            if name in OTHERS:
                OTHERS[name](Path(scratch))
            else:
                speed.compare(name, Path(scratch), options.seeds, options.tools)


main()
