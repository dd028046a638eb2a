"""Every command and Python call, on a small and a large input, with the store and with a server."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.measure import BIN

ROWS = {"small": 500, "large": 100_000}
SWEEP = "--trials 3 --set params.epochs=3"
COMMANDS = (
    "init --data table.csv",
    "sweep table.csv --dry-run",
    f"sweep table.csv {SWEEP}",
    "sweep table",
    "list",
    "status table",
    "export table -o out",
    "export table --trial 1 -o other",
    "train out/best.yaml",
    "predict out one.csv",
    "predict out table.csv",
    "evaluate out table.csv",
    "delete table --yes",
)
CALLS = (
    "sweep(data='table.csv', name='call', trials=3, overrides={'params.epochs': 3})",
    "export('call', 'called')",
    "train('called/best.yaml')",
    "load('called').predict('table.csv')",
)


def _write_table(folder: Path, rows: int) -> None:
    x = np.random.default_rng(0).normal(size=(rows, 20)).round(3)
    table = pd.DataFrame(x).add_prefix("x").assign(label=np.where(x[:, 0] * x[:, 1] > 0, "a", "b"))
    table.to_csv(folder / "table.csv", index=False)
    table[:1].to_csv(folder / "one.csv", index=False)


def run(scratch: Path) -> None:
    commands = {f"`{each}`": [str(BIN / "mnist-exp"), *each.split()] for each in COMMANDS}
    commands |= {
        f"`{c}`": [sys.executable, "-c", f"import mnist_exp; mnist_exp.{c}"] for c in CALLS
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    with measure.mlflow_server(scratch) as server:
        settings = [("small", ""), ("large", ""), ("small", server)]
        for index, (size, uri) in enumerate(settings):
            (folder := scratch / str(index)).mkdir()
            _write_table(folder, ROWS[size])
            for name, command in commands.items():
                timing = measure.timed(["env", f"MLFLOW_TRACKING_URI={uri}", *command], folder)
                seconds[name].append(timing.seconds)
    print("| command | 500 rows | 100,000 rows | 500 rows, with a server |\n|---|---|---|---|")
    for name, found in seconds.items():
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in found)} |")
