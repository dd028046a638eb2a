"""Gather the files of an export from a sweep's folder."""

import json

from mnist_exp.errors import Error
from mnist_exp.exports import configs, tables
from mnist_exp.report.jobs import UNUSED_BY_REPORT, analyse
from mnist_exp.store.folders import MODEL, REPORT, SweepFolder
from mnist_exp.store.history import History


def gather(folder: SweepFolder, history: History) -> dict[str, bytes]:
    sweep = history.sweep
    files = {
        "best.yaml": configs.best(history).encode(),
        "inputs.json": json.dumps(sweep.data.inputs, indent=1).encode(),
        "trials.csv": tables.trials_csv(history),
    }
    if sweep.winner:
        files |= {name: (folder.path / name).read_bytes() for name in (MODEL, REPORT)}
        if folder.sweep().winner != sweep.winner:
            raise Error("The sweep was continued during the export. Try again.")
    else:
        files |= _provisional(folder, history)
    if sweep.kind == "sweep":
        from mnist_exp.search import study

        files["study.db"] = study.database(history)
    return files


def _provisional(folder: SweepFolder, history: History) -> dict[str, bytes]:
    from mnist_exp.processes.pool import Pool
    from mnist_exp.search.workers import LocalWorkers
    from mnist_exp.training import jobs
    from mnist_exp.training.model import Model

    run = history.model_run()
    assert run is not None and run.outcome is not None
    try:
        model = Model.from_bytes(folder.weights_path(run.key).read_bytes())
    except FileNotFoundError:
        raise Error(
            f"The weights of trial {run.trial} are gone: a better trial has just ended, or the "
            "file was edited. Try again, or run the sweep to its end."
        ) from None
    with (
        LocalWorkers(1) as workers,
        Pool(1, "mnist_exp.report.page", {}, UNUSED_BY_REPORT) as artist,
    ):
        network = workers.submit(jobs.keras_file, run.config, model, run.outcome.temperature)
        return {REPORT: artist.call(analyse, history, model)[1], MODEL: network.result()}
