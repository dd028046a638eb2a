"""A user's own model and objective under mnist-exp, beside the peers on the same configs."""

import json
import os
import sys
from pathlib import Path

import yaml

from benchmarks import measure, workloads
from benchmarks.measure import BIN
from benchmarks.peers import own_models
from benchmarks.workloads import Workload
from mnist_exp.store import loading
from mnist_exp.store.folders import Store

SWEEP = [str(BIN / "mnist-exp"), "sweep", "sweep.yaml"]
MODELS = {"dense": Workload(12, 3), "convnet": Workload(6, 2)}
OBJECTIVE = "def objective(params, seed):\n    return (params['x'] - 2) ** 2 + params['n']\n"
OBJECTIVE_TRIALS, LEAK_TRIALS = 500, 300


def _experiment(folder: Path) -> dict[str, str]:
    from mlflow import MlflowClient

    uri = f"sqlite:///{folder}/mlflow.db"
    return {
        "tracking_uri": uri,
        "experiment": MlflowClient(uri).create_experiment("e", str(folder)),
    }


def _peer(name: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.peers.{name}", "job.json"]


def models(scratch: Path) -> None:
    print("| model | seconds: mnist-exp, tuned, KerasTuner |")
    for name, work in MODELS.items():
        (folder := scratch / name).mkdir()
        workloads.write(work, 0, folder, **_experiment(folder))
        configs = own_models.configs(name, work.trials)
        job = json.loads((folder / "job.json").read_text()) | {"configs": configs, "model": name}
        (folder / "job.json").write_text(json.dumps(job))
        params = {key: {"choices": list({c[key] for c in configs})} for key in configs[0]}
        file = {"model": f"{own_models.__file__}:{name}", "start_from": configs, "pruner": "none"}
        file |= {"trials": work.trials, "confirm": False}  # type: ignore[dict-item]
        text = yaml.safe_dump(file | {"params": params | {"epochs": work.epochs}})
        (folder / "sweep.yaml").write_text(text)
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(name == "convnet"))  # the faster, for all
        commands = SWEEP, _peer("tuned"), _peer("keras_tuner_given")
        seconds = [measure.timed(command, folder).seconds for command in commands]
        print(f"| {name} | {', '.join(f'{each:.1f}' for each in seconds)} |", flush=True)


def objective(scratch: Path) -> None:
    (scratch / "fit.py").write_text(OBJECTIVE)
    params = {"x": {"low": -10.0, "high": 10.0}, "n": {"low": 1, "high": 9}}
    file = {"objective": "fit.py:objective", "trials": OBJECTIVE_TRIALS, "params": params}
    (scratch / "sweep.yaml").write_text(yaml.safe_dump(file))
    job = {"trials": OBJECTIVE_TRIALS, **_experiment(scratch)}
    (scratch / "job.json").write_text(json.dumps(job))
    for tool, command in (("mnist-exp", SWEEP), ("Optuna and MLflow", _peer("instant"))):
        rate = OBJECTIVE_TRIALS / measure.timed(command, scratch).seconds
        print(f"{tool}: {rate:.1f} trials a second", flush=True)


def memory(scratch: Path) -> None:
    """Every trial has another width, so each builds and traces a model of its own."""
    params = {"width": {"low": 8, "high": 2000}, "dropout": {"low": 0.0, "high": 0.5}, "steps": 5}
    file = {"model": f"{own_models.__file__}:dense", "trials": LEAK_TRIALS, "params": params}
    data = {"data": workloads.data_source("2000-images", scratch), "sampler": "random"}
    (scratch / "sweep.yaml").write_text(yaml.safe_dump(file | data))
    process, peaks = measure.start(SWEEP, scratch), dict.fromkeys(range(LEAK_TRIALS // 50), 0)
    for size in measure.sizes(process):
        folders = Store(scratch / "mnist-exp-runs").sweep_folders()
        done = sum(len(loading.load(each).runs) for each in folders)
        if done // 50 in peaks:
            peaks[done // 50] = max(peaks[done // 50], size)
    print("Peak GB of all processes, by fifty trials:", *(f"{n / 1e9:.2f}" for n in peaks.values()))
