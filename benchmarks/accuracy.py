"""The sweeps for the most accurate dense networks, on two seeds side by side."""

import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import BIN
from benchmarks.workloads import FASHION

SWEEPS = {"best-mnist": "mnist", "best-fashion": FASHION}
SEEDS = (0, 1)


def run(scratch: Path) -> None:
    print(
        "| sweep | seed | minutes | trials | validation error | test error |\n" + "|---" * 6 + "|"
    )
    for name in SWEEPS:
        with ThreadPoolExecutor(len(SEEDS)) as threads:
            found = list(threads.map(partial(_sweep, scratch, name), SEEDS))
        for seed, (summary, seconds) in zip(SEEDS, found, strict=True):
            best, trials = summary["best"], summary["trials"]["complete"]
            errors = f"{1 - best['score']:.2%} | {1 - best['test_score']:.2%}"
            print(f"| `{name}` | {seed} | {seconds / 60:.1f} | {trials} | {errors} |")
        mean = statistics.fmean(1 - summary["best"]["test_score"] for summary, _ in found)
        print(f"{name}: mean test error {mean:.3%}", flush=True)


def _sweep(scratch: Path, name: str, seed: int) -> tuple[dict[str, Any], float]:
    """With one worker, so that two fit on two cores."""
    command = [str(BIN / "mnist-exp"), "sweep", name, "--data", SWEEPS[name], "--json"]
    command += ["--set", f"seed={seed}", "--workers", "1", "--store", f"{scratch}/{name}-{seed}"]
    began = time.monotonic()
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), time.monotonic() - began
