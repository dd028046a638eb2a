"""The sweep's own run in MLflow: progress, the result, the model, and a copy of the record."""

import io
import json
import shutil
import tempfile
import time
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import LoggedModelOutput, Metric

from mnist_exp import machine, portable
from mnist_exp.exports import configs, tables
from mnist_exp.store.folders import MODEL, REPORT, SweepFolder
from mnist_exp.store.history import History, Summary
from mnist_exp.store.records import Run, Sweep
from mnist_exp.tracking import entries
from mnist_exp.tracking.entries import RECORD, REVISION, milliseconds
from mnist_exp.tracking.mirror import Entry, Mirror

# Under another name than ours, so that the copy never hides an installed mnist_exp.
PORTABLE_NAME = "mnist_exp_model_1"


def send_progress(
    mirror: Mirror, sweep: Sweep, summary: Summary, curve: list[tuple[float, float]]
) -> None:
    """`curve` has the time and the best score at the end of each trial."""
    entry = mirror.parent(sweep)
    first_step = summary.done - len(curve) + 1
    metrics = [
        Metric("best_score", score, milliseconds(ended), step)
        for step, (ended, score) in enumerate(curve, first_step)
        if milliseconds(ended) > int(entry.revision or 0)
    ]
    revision = str(metrics[-1].timestamp) if metrics else entry.revision or "0"
    mirror.log(entry, metrics, entries.sweep_tags(summary) | {REVISION: revision})
    entry.revision = revision
    mirror.set_status(entry, sweep.state)


def send_files(mirror: Mirror, folder: SweepFolder) -> str:
    """Upload what the folder holds now. Returns the model's URI, once there is a winner."""
    history = History(folder.sweep(), folder.runs())
    sweep, run = history.sweep, history.model_run()
    files = {}
    if sweep.kind == "sweep":
        entry = mirror.parent(sweep)
        files["sweep.yaml"] = sweep.file.encode()
        if mirror.target.address:
            files[RECORD] = _record(folder, run)
    else:
        entry = mirror.entries[(run or history.all_trials()[0]).uid]
    if sweep.state != "running" and (folder.path / REPORT).exists():
        files[REPORT] = (folder.path / REPORT).read_bytes()
    if sweep.winner:
        files |= {
            "best.yaml": configs.best(history).encode(),
            "trials.csv": tables.trials_csv(history),
        }
    mirror.upload(entry.artifact_uri, files)
    if not (sweep.winner and run and run.outcome):
        return ""
    uri = _log_model(mirror, entry, folder, sweep, run.outcome.weights_hash)
    results = {"val_accuracy": run.outcome.val_accuracy, sweep.metric: run.outcome.score}
    if run.test:
        results |= {"test_accuracy": run.test.accuracy, sweep.test_metric: run.test.score}
    now, step = milliseconds(time.time()), 0
    known = mirror.client.get_run(entry.run_id).data.metrics if sweep.kind == "sweep" else results
    metrics = [Metric(k, v, now, step) for k, v in results.items() if known.get(k) != v]
    mirror.log(entry, metrics, {"model_uri": uri})
    return uri


def _record(folder: SweepFolder, model_run: Run | None) -> bytes:
    """All that `export` needs, for a colleague who has only the server's address."""
    paths = [folder.path / name for name in ("sweep.json", MODEL, REPORT)]
    paths += (folder.path / "runs").glob("*.json")
    paths += [folder.weights_path(model_run.key)] if model_run else []
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in filter(Path.exists, paths):
            packing = zipfile.ZIP_DEFLATED if path.suffix == ".json" else zipfile.ZIP_STORED
            archive.writestr(str(path.relative_to(folder.path)), path.read_bytes(), packing)
    return content.getvalue()


def _log_model(mirror: Mirror, entry: Entry, folder: SweepFolder, sweep: Sweep, digest: str) -> str:
    """A new winner is a new logged model, so a registered version never changes under its users."""
    client = mirror.client
    models = client.search_logged_models([mirror.experiment_id], max_results=100)
    latest = next((model for model in models if model.source_run_id == entry.run_id), None)
    if latest is None or latest.tags.get("weights_hash") != digest:
        tags = {"weights_hash": digest}
        latest = client.create_logged_model(mirror.experiment_id, "model", entry.run_id, tags)
    if latest.status != "READY":
        with tempfile.TemporaryDirectory() as scratch:
            client.log_model_artifacts(latest.model_id, _save_model(Path(scratch), folder, sweep))
        client.log_outputs(entry.run_id, [LoggedModelOutput(latest.model_id, 0)])
        client.finalize_logged_model(latest.model_id, "READY")
    return f"models:/{latest.model_id}"


def _save_model(scratch: Path, folder: SweepFolder, sweep: Sweep) -> str:
    from mlflow import pyfunc

    inputs = sweep.data.inputs
    libraries = (machine.tensorflow_package(), "keras", "mlflow", "pandas")
    data, code = scratch / "network", scratch / PORTABLE_NAME
    data.mkdir()
    shutil.copy(folder.path / MODEL, data)
    (data / "inputs.json").write_text(json.dumps(inputs))
    shutil.copytree(Path(portable.__file__).parent, code, ignore=shutil.ignore_patterns("__pyc*"))
    pyfunc.save_model(
        str(scratch / "model"),
        loader_module=f"{PORTABLE_NAME}.serving",
        data_path=str(data),
        code_paths=[str(code)],
        signature=_signature(inputs),
        pip_requirements=[f"{name}=={version(name)}" for name in libraries],
        metadata={"classes": inputs["classes"]},
    )
    return str(scratch / "model")


def _signature(inputs: dict[str, Any]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema, TensorSpec
    from mlflow.types.schema import AnyType

    def rows_of(size: int) -> Schema:
        return Schema([TensorSpec(np.dtype(np.float32), (-1, size))])

    # A typed column would refuse whole numbers for a double, and the model reads text as well.
    columns = [ColSpec(AnyType(), column["name"]) for column in inputs["columns"] or ()]
    is_table = bool(columns) and not inputs["image"]
    accepted = Schema(list(columns)) if is_table else rows_of(inputs["size"])
    return ModelSignature(accepted, rows_of(len(inputs["classes"])))
