"""Export a trial that did not win. Its weights were let go, so it is trained again."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from mnist_exp.commands import exporting, training
from mnist_exp.commands.concluding import meetings_warning
from mnist_exp.commands.reading import Exported
from mnist_exp.commands.request import Request
from mnist_exp.errors import Error, InputError
from mnist_exp.exports import configs, folder, tables
from mnist_exp.progress import Progress
from mnist_exp.report import advice
from mnist_exp.spec import document
from mnist_exp.store.folders import Store
from mnist_exp.store.history import History
from mnist_exp.store.records import Run
from mnist_exp.store.summary import best_of, summarise


def export(
    name: str,
    trial: int | None,
    output: Path | None,
    progress: Progress,
    store: str | os.PathLike[str] | None,
    tracking_uri: str | None,
    data: Any = None,
) -> Exported:
    """With no `trial`, the smallest within noise of the best. With no `output`, nothing trains."""
    source = Store(store).sweep_folder(name)
    if not source.exists():
        raise InputError(
            f"No sweep `{name}` in {Store(store).path}. Another trial than the winner is trained "
            "again, so export it where the sweep ran."
        )
    history = History.read(source)
    run, summary = _chosen(history, trial), summarise(history, source.links())
    config = configs.of_trial(history, run)
    if output is None:
        alone = History(history.sweep, {run.key: run})
        return Exported(
            history, structs.replace(summary, best=best_of(alone, source.links())), config, []
        )

    folder.check(output)
    file = document.parse(config, f"trial {run.trial} of `{name}`")
    request = Request.of(file, data, {}, store=store, tracking_uri=tracking_uri, workers=1)
    request = replace(request, repeats=(history.sweep, source))
    trained = training.run(request, 1, True, None, progress)
    training.raise_any_failure(trained)
    result, best = trained.history.result, trained.summary.model
    assert result is not None and best is not None
    warnings = trained.history.warnings()
    if result.assessment:
        source.note_meeting(result.weights_hash)
        met = {*source.meetings(), *(history.result.tested if history.result else ())}
        best = structs.replace(best, test_meetings=len(met))
        warnings += meetings_warning(len(met))
    files = exporting.gather(trained.folder, trained.history, progress.note)
    folder.write(output, files | {"trials.csv": tables.trials_csv(history)})
    best = structs.replace(best, trial=run.trial, confirmed=None, confirmed_test_accuracy=None)
    uri = trained.folder.links().model_uri or None
    summary = structs.replace(summary, best=best, warnings=warnings, model_uri=uri)
    paths = [output / each for each in files]
    return Exported(history, summary, configs.best(trained.history), paths)


def _chosen(history: History, trial: int | None) -> Run:
    name = history.sweep.name
    if trial is None:
        if not history.sweep.data:
            raise InputError(
                f"`{name}` sweeps an objective, whose trials have no size. Use --trial."
            )
        if run := advice.smallest_within_noise(history):
            return run
        raise Error(
            f"`{name}` has no complete trial. See `mnist-exp status`, and run the sweep on."
        )
    trials = {run.trial: run for run in history.all_trials()}
    if trial not in trials:
        raise InputError(
            f"`{name}` has no trial {trial}. Its trials are 0 to {max(trials, default=0)}."
        )
    if trials[trial].state in ("diverged", "failed"):
        run = trials[trial]
        raise InputError(f"Trial {trial} {run.state} ({run.reason}). Choose another.")
    return trials[trial]
