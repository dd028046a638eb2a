"""Many kills, and many trials: nothing may be lost or repeated, and nothing may grow."""

import random
import time
from pathlib import Path

import numpy as np
import psutil
import yaml

from benchmarks import measure
from benchmarks.measure import BIN
from benchmarks.workloads import SPACE
from mnist_exp.store.records import Run

COMMAND = [str(BIN / "mnist-exp"), "sweep", "soak.yaml"]


def _prepare(folder: Path, trials: int) -> None:
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 20))
    np.savez(
        folder / "data.npz", x_train=x, y_train=(x[:, :3] + rng.normal(size=(1000, 3))).argmax(1)
    )
    sizes = {"depth": {"low": 1, "high": 2}, "width": {"low": 8, "high": 64}}
    params = SPACE | {"hidden_sizes": sizes, "batch_size": 32, "epochs": 9}
    file = {"data": "data.npz", "trials": trials, "params": params}
    (folder / "soak.yaml").write_text(yaml.safe_dump(file))


def _audit(folder: Path, trials: int) -> str:
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{folder}/mnist-exp-runs/mlflow.db")
    logged = client.search_runs(["1"], max_results=50_000)
    runs = [run for run in measure.stored_runs(folder) if run.kind == "trial"]
    tags = [run.data.tags for run in logged if run.data.tags["kind"] == "trial"]
    assert sorted((int(t["trial"]), t["state"]) for t in tags) == [(r.trial, r.state) for r in runs]
    assert [run.trial for run in runs if run.has_ended] == list(range(trials))
    assert len({str(run.params) for run in runs}) == trials
    assert all(run.info.status != "RUNNING" for run in logged)
    weights = len(list(folder.glob("mnist-exp-runs/sweeps/*/weights/*")))
    return (
        f"{trials:,} different trials, each once in the store and MLflow; {weights} weights files"
    )


def kills(scratch: Path, count: int = 100) -> None:
    """Each call is given a few more trials, so that kills also land in confirming and finishing."""
    folder, rng = scratch / "kills", random.Random(0)
    _prepare(folder, 10)
    whole = measure.timed([*COMMAND, "--store", "timing"], folder).seconds
    ended: dict[str, Run] = {}
    killed = trials = 0
    while killed < count:
        trials = sum(run.kind == "trial" for run in ended.values()) + 10
        process = measure.start([*COMMAND, "--trials", str(trials)], folder)
        try:
            assert process.wait(whole * rng.random() ** 0.5) == 0, (
                folder / "output.txt"
            ).read_text()
        except psutil.TimeoutExpired:
            family = process.children(recursive=True)
            process.kill()
            killed += 1
            _, alive = psutil.wait_procs([process, *family], 30)
            assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
        for run in (run for run in measure.stored_runs(folder) if run.has_ended):
            first = ended.setdefault(run.key, run)
            assert (first.uid, first.ended, first.outcome) == (run.uid, run.ended, run.outcome)
    measure.timed([*COMMAND, "--trials", str(trials)], folder)
    print(f"{killed} kills: {_audit(folder, trials)}")


def long_sweep(scratch: Path, trials: int = 2000) -> None:
    folder = scratch / "long"
    _prepare(folder, trials)
    began, process = time.time(), measure.start(COMMAND, folder)
    samples = [(time.time(), size) for size in measure.sizes(process)]
    assert process.returncode == 0
    finished = time.time()
    print(f"In {finished - began:.0f} s, {_audit(folder, trials)}")
    ends = sorted(run.ended or 0 for run in measure.stored_runs(folder) if run.kind == "trial")
    print(f"{finished - ends[-1]:.0f} s of that came after the last trial")
    for at in (200, trials // 2, trials):
        memory = (
            np.interp(ends[at - 1], [t for t, _ in samples], [size for _, size in samples]) / 1e6
        )
        pace = (ends[at - 1] - ends[at - 101]) * 10
        print(f"At trial {at:,}: {pace:.0f} ms a trial, {memory:.0f} MB in all processes")
    status = measure.timed([BIN / "mnist-exp", "status", "soak"], folder)
    print(f"`status` then takes {status.seconds:.2f} s")
