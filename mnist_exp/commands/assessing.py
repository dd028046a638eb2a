"""The one meeting of a winner with the test set, and what must be said of its score."""

from collections.abc import Iterator

from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.spec.sweep import badness
from mnist_exp.store.records import Assessment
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
        errors=task.errors(predicted, y, data.x[test] if is_shown else None),
        interval=interval(metric, predicted, y, data.units[test]),
        linear_baseline=metric.value(linear, y) if linear else None,
        repeated_rows=0 if data.seen is None else int(data.seen.sum()),
        score_without_repeats=None
        if unseen is None
        else metric.value(predicted[unseen], y[unseen]),
    )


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
