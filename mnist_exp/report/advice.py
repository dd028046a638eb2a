"""What to try next, in sentences computed from the trials."""

from collections.abc import Iterator

from mnist_exp.spec.params import brief
from mnist_exp.spec.ranges import Range
from mnist_exp.spec.rules import Number
from mnist_exp.store.history import History
from mnist_exp.store.records import Run
from mnist_exp.text import show_score

EDGE = 0.07  # share of a range's span
FEWEST = 3  # diverged trials that make a region


def noise(run: Run) -> float:
    """The standard error of a complete run's score on the validation part."""
    assert run.outcome is not None
    return run.outcome.standard_error


def smallest_within_noise(history: History) -> Run | None:
    ranked = history.ranked()
    if not ranked or not history.sweep.data:
        return None
    best = ranked[0].score or 0
    close = [run for run in ranked if abs((run.score or 0) - best) <= noise(ranked[0])]
    return min(close, key=lambda run: run.size)


def sentences(history: History) -> list[str]:
    found = list(_diverging(history))
    if run := history.model_run():
        found = [*_edges(history, run), *found]
        if data := history.sweep.data:
            found += [*_rising(history, run), *_too_close(history, run, data.scored_rows)]
    elif not found:
        remedy = "mend the code" if history.sweep.code else "lower learning_rate and init_stddev"
        found = [f"No trial completed. Run more trials, or {remedy}."]
    return found or ["Nothing stands out in these trials."]


def _edges(history: History, run: Run) -> Iterator[str]:
    space = history.space()
    place = space.locate(run.config) or {}
    said = set()
    for axis, value in place.items():
        leaf, rule = axis.leaf, space.params[axis.param].rule
        if not isinstance(leaf, Range) or leaf.count() < 3:  # of two values, both are edges
            continue
        share = leaf.share_of(value)
        least = rule.low if isinstance(rule, Number) else int(isinstance(axis.part, int))
        if share >= 1 - EDGE:
            edge, remedy = "top", "Raise its high end"
        elif share <= EDGE and leaf.low != least:
            edge, remedy = "bottom", "Lower its low end"
        else:
            continue
        part = "depth" if axis.part == "depth" else "layer width"
        what = axis.param if axis.part is None else part
        if (what, edge) not in said:
            said.add((what, edge))
            yield (
                f"The winner's {what}, {brief(value)}, is at the {edge} edge of its range "
                f"({brief(leaf.low)} to {brief(leaf.high)}). {remedy}: better may lie beyond."
            )


def _diverging(history: History) -> Iterator[str]:
    trials = [run for run in history.trials() if run.has_ended and run.state != "failed"]
    if trials and all(run.state == "diverged" for run in trials):
        culprits = "any learning rate" if history.sweep.code else "learning_rate or init_stddev"
        yield f"Every run diverged. Lower {culprits} by a factor of ten or more."
        return
    for name in history.sweep.swept:
        diverged = [r.config[name] for r in trials if name in r.params and r.state == "diverged"]
        sound = [r.config[name] for r in trials if name in r.params and r.state != "diverged"]
        if sound and all(type(value) in (int, float) for value in (*sound, *diverged)):
            above = [value for value in diverged if value > max(sound)]
            if len(above) >= FEWEST:
                yield (
                    f"All {len(above)} trials with {name} of {brief(min(above))} or more diverged. "
                    "End its range below that."
                )
            continue
        for value in dict.fromkeys(diverged):
            if value not in sound and diverged.count(value) >= FEWEST:
                yield (
                    f"All {diverged.count(value)} trials with {name} {brief(value)} diverged. "
                    "Drop it, or give it lower learning rates with `by`."
                )


def _rising(history: History, run: Run) -> Iterator[str]:
    curve = [(p.epoch, history.badness(p.values[history.sweep.metric])) for p in run.curve]
    last_epoch, last = curve[-1]
    earlier = [badness for epoch, badness in curve if epoch <= last_epoch * 2 / 3]
    is_best = last <= min(badness for _, badness in curve)
    if earlier and is_best and (gain := min(earlier) - last) > noise(run):
        length = "steps" if "steps" in run.params else "epochs"
        yield (
            f"The winner's score was still improving at the end, by {show_score(gain)} in the "
            f"last third. Try more than {run.params[length]:,} {length}."
        )


def _too_close(history: History, run: Run, rows: int) -> Iterator[str]:
    if history.sweep.kind == "train":
        return
    finalists = history.result.finalists if history.result else []
    scores = {each.trial: each.mean for each in finalists if each.mean is not None}
    scores = scores or {each.trial: each.score or 0 for each in history.ranked()[:3]}
    best = min(scores.values(), key=history.badness, default=0)
    close = [trial for trial, score in scores.items() if abs(best - score) <= noise(run)]
    if len(close) > 1:
        yield (
            f"Trials {', '.join(map(str, close[:-1]))} and {close[-1]} are too close to tell "
            f"apart: they lie within {show_score(noise(run))}, the standard error on "
            f"{rows:,} validation examples. Take the smallest, "
            "or add data."
        )
