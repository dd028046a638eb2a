"""The quickstart on ten seeds: one lucky seed shows nothing."""

import statistics
import time
from pathlib import Path

import mnist_exp

SEEDS = 10


def run(scratch: Path) -> None:
    accuracies, seconds = [], []
    for seed in range(SEEDS):
        began, store = time.monotonic(), scratch / str(seed)
        swept = mnist_exp.sweep("quickstart", overrides={"seed": seed}, store=store, quiet=True)
        seconds.append(time.monotonic() - began)
        accuracies.append(swept.best.test_accuracy or 0)
        print(f"seed {seed}: {accuracies[-1]:.4f} in {seconds[-1]:.0f} s", flush=True)
    print(
        f"test accuracy: mean {statistics.fmean(accuracies):.4f}, from {min(accuracies):.4f} to "
        f"{max(accuracies):.4f}; {statistics.fmean(seconds):.0f} s on average"
    )
