"""Gather the files of an export, and make again those that the store lacks or holds damaged."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from mnist_exp.errors import Error
from mnist_exp.exports import configs, tables
from mnist_exp.portable.predictor import Predictor
from mnist_exp.report.artist import Artist
from mnist_exp.store.folders import MODEL, PREDICTIONS, REPORT, SweepFolder
from mnist_exp.store.history import History


def gather(folder: SweepFolder, history: History, note: Callable[[str], None]) -> dict[str, bytes]:
    result, run = history.result, history.model_run()
    sweep = history.sweep
    best = configs.best(history, is_beside_code=True)
    files = {"best.yaml": best.encode(), "trials.csv": tables.trials_csv(history)}
    files |= {m.file: m.source.encode() for m in sweep.code.modules} if sweep.code else {}
    assert run is not None and run.outcome is not None
    wanted = {MODEL, REPORT} if sweep.data else {REPORT}
    for name in sorted(wanted) if result else ():
        assert result is not None
        if content := folder.result_file(result, name):
            files[name] = content
        elif name in result.files:
            note(
                f"{folder.path / result.files[name].path} is damaged or missing; it is made again."
            )
    if sweep.code and MODEL in wanted - files.keys():
        remedy = "Run the sweep to its end"
        if result:
            raise Error(f"Making {MODEL} again would run the sweep's code. {remedy}.")
        note(f"There is no {MODEL} yet: making it would run the sweep's code. {remedy}.")
        wanted.remove(MODEL)
    if missing := wanted - files.keys():
        files |= _make(missing, folder, history, note)

    if sweep.data and MODEL in files:
        # A result carries the inputs that its model learned on, whatever the sweep has met since.
        own = result.predictor if result else None
        model = own or run.outcome
        files["inputs.json"] = Predictor.of(
            own or sweep.data.inputs,
            run.outcome.calibration,
            model.decision,
            model.weights_hash,
            files[MODEL],
        ).to_json()
    if result and (predictions := folder.result_file(result, PREDICTIONS)):
        files[PREDICTIONS] = predictions
    if result and result.column_importance:
        files["importance.csv"] = tables.importance_csv(result.column_importance)
    if history.sweep.kind == "sweep":
        from mnist_exp.search import study

        files["study.db"] = study.database(history)
    return files


def _make(
    names: set[str], folder: SweepFolder, history: History, note: Callable[[str], None]
) -> dict[str, bytes]:
    from mnist_exp.trainers.dense import views
    from mnist_exp.trainers.dense.trainer import DenseTrainer
    from mnist_exp.workers.local import LocalWorkers

    sweep, run = history.sweep, history.model_run()
    assert run is not None and run.outcome is not None
    path = folder.weights_path(str(history.weights_key()))
    saved, expected = folder.read(path), (history.result or run.outcome).weights_hash
    is_whole = not sweep.code and DenseTrainer.holds(saved, expected)
    if MODEL in names and not is_whole:
        raise Error(
            f"{path} is {'damaged' if saved else 'missing'}, so trial {run.trial}'s model cannot "
            "be made. If the sweep is running, try again. Else run it again, which trains those "
            "weights anew from their seed."
        )
    files = {}
    with ExitStack() as stack:
        if MODEL in names:  # TensorFlow loads while the report is drawn
            workers = stack.enter_context(LocalWorkers(1, DenseTrainer.environment))
        if REPORT in names:
            artist = stack.enter_context(closing(Artist()))
            if drawing := artist.draw(history, saved if is_whole else None, note):
                files[REPORT] = drawing.page
        if MODEL in names:
            assert sweep.data is not None
            config = history.space().filled(run.config)
            parts = config, saved, sweep.data.inputs, run.outcome.calibration
            files[MODEL] = workers.call(views.keras_file, *parts)
    return files
