"""Take a sweep out of MLflow, and leave whatever else is there."""

import shutil

from mnist_exp.tracking.client import explained, open_client, pages
from mnist_exp.tracking.embedded import local_path
from mnist_exp.tracking.entries import SWEEP_ID
from mnist_exp.tracking.target import Target


def delete(target: Target, name: str, uids: list[str]) -> None:
    with explained(target):
        client = open_client(target, may_create=False)
        experiment = client.get_experiment_by_name(name)
        if experiment is None or experiment.tags.get(SWEEP_ID, uids[0]) not in uids:
            return
        number = experiment.experiment_id
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(number)  # only then can it give up its name
        runs = list(pages(client.search_runs, [number]))
        ours = [run.info.run_id for run in runs if run.data.tags.get(SWEEP_ID) in uids]
        if len(ours) < len(runs):
            for run_id in ours:
                client.delete_run(run_id)
            if SWEEP_ID in experiment.tags:
                client.delete_experiment_tag(number, SWEEP_ID)
            return
        client.rename_experiment(number, f"{name} (deleted, {uids[0][:8]})")
        client.delete_experiment(number)
        if not target.address:
            has_registered = any(v.run_id in ours for v in pages(client.search_model_versions))
            _free_disk(target, experiment.artifact_location, keeps_models=has_registered)


def _free_disk(target: Target, location: str, keeps_models: bool) -> None:
    folder = local_path(location)
    if folder.parent != target.store / "artifacts" or not folder.is_dir():
        return
    for path in folder.iterdir() if keeps_models else [folder]:
        if path.name != "models":
            shutil.rmtree(path, ignore_errors=True)
