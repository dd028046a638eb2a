"""The sweep's own run in MLflow: progress, the result, the model, and a copy of the record."""

import io
import tempfile
import time
import zipfile
from pathlib import Path

from mlflow.entities import LoggedModelOutput, Metric

from mnist_exp.exports import configs, tables
from mnist_exp.portable.predictor import Predictor
from mnist_exp.store.folders import MODEL, REPORT, RESULT, SWEEP, SweepFolder
from mnist_exp.store.history import History
from mnist_exp.store.records import Run, Sweep
from mnist_exp.store.summary import Summary
from mnist_exp.tracking import entries, model
from mnist_exp.tracking.entries import RECORD, REVISION, Revision, milliseconds
from mnist_exp.tracking.mirror import Entry, Mirror

NO_REPORT = b"<p>The report could not be drawn. <code>mnist-exp export -o</code> tries again.</p>"


def send_progress(
    mirror: Mirror, sweep: Sweep, summary: Summary, curve: list[tuple[float, float]]
) -> None:
    """`curve` has the time and the best score at the end of each trial."""
    entry = mirror.parent(sweep)
    first_step = summary.done - len(curve) + 1
    revision = entry.revision or Revision()
    metrics = [
        Metric("best_score", score, milliseconds(ended), step)
        for step, (ended, score) in enumerate(curve, first_step)
        if milliseconds(ended) > revision.latest_trial
    ]
    revision = Revision(latest_trial=metrics[-1].timestamp) if metrics else revision
    shown = mirror.description(entry)
    mirror.log(entry, metrics, entries.sweep_tags(summary, shown) | {REVISION: revision.as_tag()})
    entry.revision = revision
    mirror.set_status(entry, sweep.state)


def send_files(mirror: Mirror, folder: SweepFolder) -> tuple[str, str]:
    """Upload what the folder holds now. Returns the model's URI and its predictor's digest."""
    history = History.load(folder)
    sweep, result = history.sweep, history.result
    files = {}
    if sweep.kind == "sweep":
        entry = mirror.parent(sweep)
        files["sweep.yaml"] = sweep.file.encode()
    else:
        entry = mirror.entries[(history.model_run() or history.all_trials()[0]).uid]
    files |= {f"code/{m.file}": m.source.encode() for m in sweep.code.modules} if sweep.code else {}
    if result:
        files[REPORT] = folder.result_file(result, REPORT) or NO_REPORT
        files["best.yaml"] = configs.best(history).encode()
        files["trials.csv"] = tables.trials_csv(history)
    elif sweep.state == "failed" and folder.has(REPORT):
        files[REPORT] = folder.read(REPORT)
    mirror.upload(entry.artifact_uri, files)
    if sweep.kind == "sweep" and mirror.target.address:
        mirror.upload(entry.artifact_uri, {RECORD: _record(folder, history)})
    network = folder.result_file(result, MODEL) if result else None
    if not (result and result.predictor and result.run.outcome and sweep.data and network):
        return "", ""
    scores = result.run.outcome.scores | result.run.test
    uri = _log_model(mirror, entry, result.run, result.predictor, network)
    if (tested := result.assessment) and tested.interval:
        scores |= {"test_low": tested.interval[0], "test_high": tested.interval[1]}
        scores |= {"test_count": sweep.data.sizes["test"], "test_baseline": tested.baseline}
        if tested.linear_baseline is not None:
            scores |= {"test_linear_baseline": tested.linear_baseline}
    known = mirror.client.get_run(entry.run_id).data.metrics if sweep.kind == "sweep" else scores
    now = milliseconds(time.time())
    metrics = [
        Metric(entries.key_of(name), v, now, 0)
        for name, v in scores.items()
        if known.get(name) != v
    ]
    mirror.log(entry, metrics, {"model_uri": uri} | entries.warnings_tag(history.warnings()))
    return uri, result.predictor.digest


def _record(folder: SweepFolder, history: History) -> bytes:
    """All that `export` needs, for a colleague who has only the server's address."""
    names = [file.path for file in history.result.files.values()] if history.result else []
    paths = [folder.path / name for name in (SWEEP, RESULT, *names)]
    paths += map(folder.run_path, history.runs)
    paths += [folder.weights_path(key)] if (key := history.weights_key()) else []
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in filter(Path.exists, paths):
            packing = zipfile.ZIP_DEFLATED if path.suffix == ".json" else zipfile.ZIP_STORED
            archive.writestr(str(path.relative_to(folder.path)), path.read_bytes(), packing)
    return content.getvalue()


def _log_model(mirror: Mirror, entry: Entry, run: Run, predictor: Predictor, network: bytes) -> str:
    """A new predictor is a new logged model, so a registered version never changes."""
    client = mirror.client
    models = client.search_logged_models([mirror.experiment_id], max_results=100)
    latest = next((each for each in models if each.source_run_id == entry.run_id), None)
    if latest is None or latest.tags.get("predictor_hash") != predictor.digest:
        tags = {"weights_hash": predictor.weights_hash, "predictor_hash": predictor.digest}
        tags |= {} if run.kind == "train" else {"trial": str(run.trial)}
        params = entries.run_params(run)
        latest = client.create_logged_model(
            mirror.experiment_id, "model", entry.run_id, tags, params
        )
    if latest.status != "READY":
        with tempfile.TemporaryDirectory() as scratch:
            saved = model.save(Path(scratch), predictor, network)
            client.log_model_artifacts(latest.model_id, str(saved))
        scores, now = (
            (run.outcome.scores if run.outcome else {}) | run.test,
            milliseconds(time.time()),
        )
        own = [Metric(entries.key_of(k), v, now, 0, latest.model_id) for k, v in scores.items()]
        # A `train` run has curves of these names, which another point would spoil.
        mirror.log(
            entry, [m for m in own if run.kind != "train" or m.key not in run.curve[-1].values], {}
        )
        client.log_outputs(entry.run_id, [LoggedModelOutput(latest.model_id, 0)])
        client.finalize_logged_model(latest.model_id, "READY")
    return f"models:/{latest.model_id}"
