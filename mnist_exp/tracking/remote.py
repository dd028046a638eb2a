"""Reading sweeps back from MLflow, for those who do not have the store."""

import time
import zipfile
from pathlib import Path

import msgspec

from mnist_exp.errors import TrackingError
from mnist_exp.store.summary import Summary
from mnist_exp.tracking.client import FIRST_CONTACT_SECONDS, explained, open_client, pages
from mnist_exp.tracking.entries import HEARTBEAT, RECORD, SUMMARY, SWEEP_ID
from mnist_exp.tracking.target import HEARTBEAT_SECONDS, Target

SILENT_SECONDS = 6 * HEARTBEAT_SECONDS  # then the sweep's machine is taken to have died


def summaries(target: Target, name: str | None) -> list[Summary]:
    with explained(target, FIRST_CONTACT_SECONDS):
        client = open_client(target, may_create=False)
        found = [client.get_experiment_by_name(name)] if name else pages(client.search_experiments)
        ids = [
            experiment.experiment_id
            for experiment in found
            if experiment and SWEEP_ID in experiment.tags and experiment.lifecycle_stage == "active"
        ]
    with explained(target):
        parents = list(pages(client.search_runs, ids, "tags.kind = 'sweep'")) if ids else []
    result = []
    for tags in (parent.data.tags for parent in parents if SUMMARY in parent.data.tags):
        summary = msgspec.json.decode(tags[SUMMARY], type=Summary)
        is_silent = time.time() - float(tags[HEARTBEAT]) > SILENT_SECONDS
        result.append(
            summary.as_interrupted() if is_silent and summary.state == "running" else summary
        )
    return result


def download_record(target: Target, summary: Summary, folder: Path) -> None:
    with explained(target):
        path = open_client(target, may_create=False).download_artifacts(
            str(summary.parent_run_id), RECORD, str(folder)
        )
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
    except zipfile.BadZipFile:
        raise TrackingError("The sweep's record is being uploaded just now. Try again.") from None
