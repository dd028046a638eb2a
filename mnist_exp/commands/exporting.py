"""Gather the files of an export, and make again those that the store lacks or holds damaged."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from mnist_exp.errors import Error
from mnist_exp.exports import configs, tables
from mnist_exp.portable.predictor import Predictor
from mnist_exp.report.artist import Artist
from mnist_exp.store.folders import MODEL, REPORT, SweepFolder
from mnist_exp.store.history import History


def gather(folder: SweepFolder, history: History, note: Callable[[str], None]) -> dict[str, bytes]:
    result, run = history.result, history.model_run()
    files = {"best.yaml": configs.best(history).encode(), "trials.csv": tables.trials_csv(history)}
    assert run is not None and run.outcome is not None
    for name in (MODEL, REPORT) if result else ():
        assert result is not None
        if content := folder.result_file(result, name):
            files[name] = content
        elif name in result.files:
            note(
                f"{folder.path / result.files[name].path} is damaged or missing; it is made again."
            )
    if not {MODEL, REPORT} <= files.keys():
        files |= _make({MODEL, REPORT} - files.keys(), folder, history, note)

    # A result carries the inputs that its model learned on, whatever the sweep has met since.
    inputs = result.predictor if result else history.sweep.data.inputs
    model = result.predictor if result else run.outcome
    predictor = Predictor.of(
        inputs, run.outcome.calibration, model.decision, model.weights_hash, files[MODEL]
    )
    files["inputs.json"] = predictor.to_json()
    if result and result.column_importance:
        files["importance.csv"] = tables.importance_csv(result.column_importance)
    if history.sweep.kind == "sweep":
        from mnist_exp.search import study

        files["study.db"] = study.database(history)
    return files


def _make(
    names: set[str], folder: SweepFolder, history: History, note: Callable[[str], None]
) -> dict[str, bytes]:
    from mnist_exp.trainers import exporting
    from mnist_exp.trainers.catalogue import trainer_type
    from mnist_exp.workers.local import LocalWorkers

    sweep, run = history.sweep, history.model_run()
    assert run is not None and run.outcome is not None
    trainer, path = trainer_type(sweep.trainer), folder.weights_path(str(history.weights_key()))
    saved = folder.read(path)
    is_whole = trainer.holds(
        saved, (history.result.predictor if history.result else run.outcome).weights_hash
    )
    if MODEL in names and not is_whole:
        raise Error(
            f"{path} is {'damaged' if saved else 'missing'}, so trial {run.trial}'s model cannot "
            "be made. If the sweep is running, try again. Else run it again, which trains those "
            "weights anew from their seed."
        )
    files = {}
    with ExitStack() as stack:
        if MODEL in names:  # TensorFlow loads while the report is drawn
            workers = stack.enter_context(LocalWorkers(1, trainer.environment))
        if REPORT in names:
            artist = stack.enter_context(closing(Artist()))
            if drawing := artist.draw(history, saved if is_whole else None, note):
                files[REPORT] = drawing.page
        if MODEL in names:
            config = history.space().filled(run.config)
            parts = config, saved, sweep.data.inputs, run.outcome.calibration
            files[MODEL] = workers.call(exporting.keras_file, sweep.trainer, *parts)
    return files
