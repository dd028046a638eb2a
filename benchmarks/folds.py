"""What five folds cost beside one validation part, on a table of 1,000 rows."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import measure
from benchmarks.measure import BIN
from mnist_exp.trainers.dense import sizing, suggesting

TRIALS = 12


def run(scratch: Path) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 20))
    label = x[:, 0] * x[:, 1] + x[:, 2] > rng.logistic(size=1000) / 3
    pd.DataFrame(x).add_prefix("x").assign(label=label).to_csv(scratch / "table.csv", index=False)
    space, _ = suggesting.suggested(sizing.Shape(720, 900, 20, 2, False, numbers=20))
    params = {name: yaml.safe_load(form) for name, form in space.items()}
    for folds in (1, 5):
        folder = scratch / str(folds)
        folder.mkdir()
        # The same configs, each trained in full.
        file: dict[str, object] = {
            "data": {"train": "../table.csv", "folds": folds},
            "params": params,
        }
        file |= {"trials": TRIALS, "sampler": "random", "pruner": "none", "confirm": False}
        (folder / "sweep.yaml").write_text(yaml.safe_dump(file))
        began = time.monotonic()
        measure.timed([BIN / "mnist-exp", "sweep", "sweep.yaml"], folder)
        whole, training = (
            time.monotonic() - began,
            sum(r.seconds for r in measure.stored_runs(folder)),
        )
        print(f"{folds} folds: {whole:.1f} s for the command, {training:.1f} s of training")
