"""The one meeting of a winner with the test set, and what must be said of its score."""

import io
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from mnist_exp.arrays import Array
from mnist_exp.commands.predicting import Predictions
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable import serving
from mnist_exp.portable.predictor import Predictor
from mnist_exp.spec.sweep import badness
from mnist_exp.store.records import Assessment
from mnist_exp.tasks.errors import Confusion, Errors
from mnist_exp.tasks.intervals import interval
from mnist_exp.tasks.metrics import Metric, Predicted
from mnist_exp.text import GUESSING, metric_words, plural, show_score

LARGEST_PICTURE = 128 * 128 * 3
FEW_ROWS = 30


def scores(data: Dataset, ranking: Metric, predicted: Predicted) -> dict[str, float]:
    y = data.y[data.splits.test]
    return {
        metric.test_name: metric.value(predicted, y) for metric in (*data.task.metrics, ranking)
    }


def assess(
    data: Dataset, metric: Metric, predicted: Predicted, linear: Predicted | None
) -> Assessment:
    test, task = data.splits.test, data.task
    y = data.y[test]
    guesses = task.constant_guess(data.y[data.splits.learning], len(y), metric)
    is_shown = data.inputs.image and data.inputs.size <= LARGEST_PICTURE
    unseen: Array | None = None if data.seen is None or data.seen.all() else ~data.seen
    return Assessment(
        baseline=metric.value(guesses, y),
        errors=_named(task.errors(predicted, y, data.x[test] if is_shown else None), data),
        interval=interval(metric, predicted, y, data.units[test]),
        linear_baseline=metric.value(linear, y) if linear else None,
        repeated_rows=0 if data.seen is None else int(data.seen.sum()),
        score_without_repeats=None
        if unseen is None
        else metric.value(predicted[unseen], y[unseen]),
    )


def _named(errors: Errors, data: Dataset) -> Errors:
    if not isinstance(errors, Confusion):
        return errors
    kind, keys = next(iter(data.test_keys.items()))
    prefix = "" if kind == "file" else f"{kind} "
    mistakes = [replace(each, name=prefix + keys[each.place]) for each in errors.mistakes]
    return replace(errors, mistakes=mistakes)


def predictions_csv(data: Dataset, predictor: Predictor, values: Array) -> bytes:
    """Each test row: where it is, its true label, and the columns of `predict`."""
    y = data.y[data.splits.test]
    true = np.array(predictor.classes, object)[y] if predictor.classes else y
    file = io.StringIO()
    Predictions(
        {**data.test_keys, "true": true, **serving.answers(predictor, values)}, []
    ).write_csv(file)
    return file.getvalue().encode()


def warnings(data: Dataset, metric: Metric, score: float, found: Assessment) -> Iterator[str]:
    assert found.interval is not None
    name, count = f"test {metric_words(metric.name)}", len(data.splits.test)
    low, high = map(show_score, found.interval)

    def beats(ours: float, theirs: float) -> bool:
        return badness(metric.goal, ours) < badness(metric.goal, theirs)

    def against(baseline: float) -> str:
        return f"{name} {show_score(score)} against {show_score(baseline)}"

    guessing = f"The model does not beat the baseline of {GUESSING[data.task.name]}"
    if not beats(score, found.baseline):
        yield f"{guessing}: {against(found.baseline)}."
    elif not all(beats(end, found.baseline) for end in found.interval):
        reach = f"its interval is {low} to {high}"
        yield f"{guessing} by more than chance could: {against(found.baseline)}, and {reach}."
    if found.linear_baseline is not None and not beats(score, found.linear_baseline):
        yield f"The model does not beat a linear model: {against(found.linear_baseline)}."
    if count < FEW_ROWS:
        yield (
            f"The test part has only {plural(count, 'row')}, so the true score may be anywhere "
            f"from {low} to {high}. Add data, or raise `data.test`."
        )
    if found.repeated_rows:
        rest = found.score_without_repeats
        yield (
            f"{found.repeated_rows:,} of the {count:,} test rows "
            f"({found.repeated_rows / count:.0%}) repeat training rows."
            + ("" if rest is None else f" Without them, the {name} is {show_score(rest)}.")
        )
