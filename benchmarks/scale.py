"""Time and memory as the data grows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks import measure
from benchmarks.measure import BIN
from mnist_exp.data import sources
from mnist_exp.spec.sweep import DataSpec


def run(scratch: Path) -> None:
    mnist = sources.read(DataSpec()).train
    print("| rows of 784 | file | seconds | GB: largest process, all |\n|---|---|---|---|")
    for copies in (1, 10):
        x, y = (
            np.tile(np.asarray(mnist.x).reshape(-1, 784), (copies, 1)),
            np.tile(mnist.labels, copies),
        )
        np.savez(scratch / "rows.npz", x_train=x, y_train=y)
        columns = {"label": y} | {f"pixel{n}": column for n, column in enumerate(x.T.copy())}
        csv.write_csv(pa.table(columns), scratch / "rows.csv")
        for file in ("rows.npz", "rows.csv"):
            command = [str(BIN / "mnist-exp"), "train", "softmax", "--data", file, "--seeds", "2"]
            timing = measure.timed([*command, "--set", "params.epochs=3"], scratch)
            memory = f"{timing.largest_process / 1e9:.1f}, {timing.all_processes / 1e9:.1f}"
            print(f"| {len(y):,} | {file[5:]} | {timing.seconds:.0f} | {memory} |", flush=True)
