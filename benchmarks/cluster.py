"""Dask against local workers, and the coordinator's limit with legs that only wait."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import yaml

from benchmarks import measure, workloads
from benchmarks.measure import BIN
from benchmarks.workloads import SPACE, WORKLOADS

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SWEEP = [str(BIN / "mnist-exp"), "sweep", "sweep.yaml"]
IN_FIXED_ORDER = (
    "from mnist_exp import cli; from mnist_exp.workers.cluster import ClusterWorkers; "
    "ClusterWorkers.keeps_order = True; cli.main()"
)


@contextmanager
def _cluster(folder: Path, *options: str) -> Iterator[str]:
    from distributed import Client

    port = measure.free_port()
    address, dask = f"tcp://127.0.0.1:{port}", str(BIN / "dask")
    with ExitStack() as stack:
        stack.enter_context(
            measure.background([dask, "scheduler", "--port", str(port), *LOCAL], folder, port)
        )
        for _ in range(2):
            worker = [dask, "worker", address, *LOCAL, *options]
            stack.enter_context(measure.background(worker, folder))
        with Client(address) as client:
            client.wait_for_workers(2)
        yield address


def against_local(scratch: Path, seeds: int = 3) -> None:
    """New workers import TensorFlow, as local ones do. Used ones have it already."""
    rows = []
    for seed in range(seeds):
        (folder := scratch / f"dask-{seed}").mkdir()
        workloads.write(WORKLOADS["given"], seed, folder)
        runs = [measure.timed([*SWEEP, "--workers", "2", "--store", "local"], folder)]
        with _cluster(folder, "--nthreads", "1") as address:
            for store in ("new", "used"):
                runs += [measure.timed([*SWEEP, "--scheduler", address, "--store", store], folder)]
        rows.append([run.seconds for run in runs])
    local, *others = np.transpose(rows)
    print(f"| workers | seconds | over local |\n|---|---|---|\n| local | {local.mean():.1f} | |")
    for name, own in zip(("new", "used"), others, strict=True):
        total, each = own.sum() / local.sum() - 1, own / local - 1
        spread = f"{each.min():+.0%} to {each.max():+.0%}"
        print(f"| Dask, {name} | {own.mean():.1f} | {total:+.0%} ({spread}) |", flush=True)


def simulated(scratch: Path) -> None:
    """The real scheduler, coordinator, store and MLflow. Worker threads stand in for machines."""
    print("| workers | trials | legs/s | busy | runs logged/s | last wait for MLflow |")
    print("|---" * 6 + "|")
    for count, trials, order in ((64, 900, "arrival"), (64, 500, "fixed"), (256, 1200, "arrival")):
        (folder := scratch / f"simulated-{count}-{order}").mkdir()
        file = {"trials": trials, "confirm": False, "params": SPACE | {"epochs": 9}}
        (folder / "sweep.yaml").write_text(yaml.safe_dump(file))
        options = ["--nthreads", str(count // 2), "--preload", "benchmarks.waiting_legs"]
        with _cluster(folder, "--no-nanny", *options) as address:
            command = (
                [sys.executable, "-c", IN_FIXED_ORDER, *SWEEP[1:]] if order == "fixed" else SWEEP
            )
            timing = measure.timed([*command, "--scheduler", address], folder)
        logs = [np.loadtxt(path) for path in folder.glob("legs-*.txt")]
        legs = np.concatenate(logs).tolist()
        # From when both processes have loaded TensorFlow, until no trial is left to start.
        first = max(log[:, 0].min() for log in logs)
        last = max(run.started for run in measure.stored_runs(folder))
        busy = sum(max(0, min(ended, last) - max(began, first)) for began, ended in legs)
        rate = sum(first <= ended <= last for _, ended in legs) / (last - first)
        end = timing.started + timing.seconds
        lag = end - max(ended for _, ended in legs)
        share, logged = busy / count / (last - first), trials / (end - first)
        cells = f"{rate:.0f} | {share:.0%} | {logged:.0f} | {lag:.0f} s"
        print(f"| {count}, {order} order | {trials:,} | {cells} |", flush=True)
