"""Running the real command on tiny inputs, and looking at what it left."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
SPACE = {
    "learning_rate": {"low": 1e-3, "high": 1e-1, "log": True},
    "init_stddev": {"low": 0.01, "high": 0.5, "log": True},
    "hidden_sizes": {"depth": {"low": 1, "high": 2}, "width": {"low": 8, "high": 32}},
    "batch_size": 32,
    "epochs": 9,
}


def need(found, what):
    """CI installs everything, so a gap there is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def program(name):
    return need(shutil.which(name), name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_tree(process):
    if process.poll() is None:
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in filter(is_alive, family):
            try:
                child.kill()
            except psutil.NoSuchProcess:
                continue
    process.wait()


def blobs(count=600, inputs=12, classes=3, seed=0):
    """Overlapping clusters: learnable, but not perfectly."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = np.random.default_rng(99).normal(size=(classes, inputs))[y] * 0.6
    return (x + rng.normal(size=x.shape)).astype(np.float32), y


class Project:
    """A user's folder, with data.npz and sweep.yaml."""

    def __init__(self, path):
        self.path = path
        self.store = path / "mnist-exp-runs"
        self.started = []
        path.mkdir(exist_ok=True)
        (x, y), (x_test, y_test) = blobs(), blobs(300, seed=1)
        np.savez(path / "data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
        self.write()

    def write(self, params=None, **keys):
        content = {
            "data": {"train": "data.npz", "validation": 0.1},
            "trials": 6,
            "confirm": False,
            **keys,
        }
        content["params"] = SPACE | (params or {})
        (self.path / "sweep.yaml").write_text(yaml.safe_dump(content))

    def start(self, *args, env=None, **options):
        number = len(self.started)
        logs = [self.path / f".{stream}-{number}" for stream in ("stdout", "stderr")]
        with logs[0].open("w") as out, logs[1].open("w") as err:
            process = subprocess.Popen(
                [BIN / "mnist-exp", *map(str, args)],
                cwd=self.path,
                env=os.environ | (env or {}),
                stdout=out,
                stderr=err,
                **options,
            )
        process.out, process.err = (log.read_text for log in logs)
        self.started.append(process)
        return process

    def finish(self, process, code=0):
        process.wait(300)
        out, err = process.out(), process.err()
        assert process.returncode == code, out + err
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def run(self, *args, code=0, **options):
        return self.finish(self.start(*args, **options), code)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def sweep(self, *args, **options):
        return self.json("sweep", "sweep.yaml", "--workers", 2, *args, **options)

    def records(self, kind="trial"):
        paths = sorted(self.store.glob(f"sweeps/*/runs/{kind}-*.json"))
        return [json.loads(path.read_text()) for path in paths]

    def ended(self):
        return [run for run in self.records() if run["ended"]]

    @property
    def uri(self):
        return f"sqlite:///{self.store}/mlflow.db"

    def close(self):
        for process in self.started:
            kill_tree(process)


def client(uri):
    from mlflow import MlflowClient

    return MlflowClient(uri)


def logged(uri, name, kind=None):
    mlflow = client(uri)
    runs = mlflow.search_runs([mlflow.get_experiment_by_name(name).experiment_id], max_results=5000)
    return [run for run in runs if kind in (None, run.data.tags["kind"])]


def assert_mirrored(project, uri, name):
    """MLflow has each recorded trial once, in its state, with each point of its curve once."""
    mlflow, runs = client(uri), logged(uri, name)
    assert "RUNNING" not in {run.info.status for run in runs}
    assert sum(run.data.tags["kind"] == "sweep" for run in runs) == 1
    trials = [run for run in runs if run.data.tags["kind"] == "trial"]
    trials.sort(key=lambda run: int(run.data.tags["trial"]))
    records = project.records()
    assert [(int(r.data.tags["trial"]), r.data.tags["state"]) for r in trials] == [
        (record["trial"], record["state"]) for record in records
    ]
    for run, record in zip(trials, records, strict=True):
        history = mlflow.get_metric_history(run.info.run_id, "val_accuracy")
        curve = [
            (examples, values["val_accuracy"]) for _, examples, _, _, values in record["curve"]
        ]
        assert sorted((m.step, m.value) for m in history) == curve


def python(script, cwd, *args, env=None):
    path = Path(cwd) / "script.py"
    path.write_text(script)
    command = [sys.executable, path, *map(str, args)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
