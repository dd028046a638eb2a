"""Turn a winner into the result: its predictor, its meeting with the test set, and the report."""

from collections.abc import Callable

from msgspec.structs import replace

from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable.predictor import Predictor
from mnist_exp.report.artist import Artist
from mnist_exp.search.coordinator import Winner
from mnist_exp.search.runner import Runner
from mnist_exp.store.files import write_atomically
from mnist_exp.store.folders import MODEL, REPORT
from mnist_exp.store.history import History
from mnist_exp.store.records import Assessment, Result
from mnist_exp.trainers import exporting

LARGEST_PICTURE = 128 * 128 * 3
Note = Callable[[str], None]


def publish(
    winner: Winner, data: Dataset, test: bool, runner: Runner, artist: Artist, note: Note
) -> None:
    record, sweep = runner.record, runner.record.sweep
    saved = runner.saved_model(winner.runs[0])
    run = record.runs[winner.runs[0]]
    assert run.outcome is not None
    calibration = run.outcome.calibration
    parts = sweep.trainer, run.config, saved, data.inputs, calibration
    model = runner.call(exporting.keras_file, *parts)
    assessment = _assess(winner, model, data, runner) if test else None
    result = Result(
        runs=[record.runs[key] for key in winner.runs],
        finalists=winner.finalists,
        predictor=Predictor.of(data.inputs, calibration, run.outcome.weights_hash, model),
        origin=sweep.origin,
        assessment=assessment,
    )
    files = {MODEL: model}
    if drawing := artist.draw(History(sweep, record.runs, result), saved, note):
        result = replace(result, importance=drawing.importance)
        files[REPORT] = drawing.page
    record.publish(result, files)


def report_failure(runner: Runner, artist: Artist, note: Note) -> None:
    """With no winner, the report tells what to try next. An earlier result keeps its own."""
    record = runner.record
    if record.result is None and (drawing := artist.draw(record.snapshot(), None, note)):
        write_atomically(record.folder.path / REPORT, drawing.page)


def _assess(winner: Winner, model: bytes, data: Dataset, runner: Runner) -> Assessment:
    """The winner, and nothing else, meets the test set. Its model does so as it is exported."""
    record, task = runner.record, data.task
    x, y = data.x[data.splits.test], data.y[data.splits.test]

    def score(key: str, predictions: Array) -> None:
        scores = {metric.test_name: metric.value(predictions, y) for metric in task.metrics}
        record.save(record.runs[key], test=scores)

    predictions = runner.call(exporting.keras_predictions, model, x)
    score(winner.runs[0], predictions)
    for key in winner.runs[1:]:
        saved, run = runner.saved_model(key), record.runs[key]
        assert run.outcome is not None
        job = type(runner.trainer).test_predictions
        score(key, runner.call(job, run.config, saved, run.outcome.calibration))

    guesses = task.constant_guess(data.y[data.splits.train], len(y))
    is_shown = data.inputs.image and data.inputs.size <= LARGEST_PICTURE
    errors = task.errors(predictions, y, x if is_shown else None)
    return Assessment(runner.trainer.metric.value(guesses, y), errors)
