"""What to try next, in sentences computed from the trials."""

import math
from collections.abc import Iterator

from mnist_exp.spec.params import PARAMS, brief
from mnist_exp.spec.ranges import Range
from mnist_exp.spec.rules import Number
from mnist_exp.spec.space import stored_space
from mnist_exp.store.history import History, merit, rank
from mnist_exp.store.records import Run

EDGE = 0.07  # share of a range's span
FEWEST = 3  # diverged trials that make a region


def noise(history: History, score: float) -> float:
    """About the standard error of a score near `score` on this validation set."""
    counts = history.sweep.data.validation_counts
    size: float = sum(counts)
    if history.sweep.metric != "val_accuracy":  # classes weigh the same, so the rare ones set it
        size = len(counts) ** 2 / sum(1 / count for count in counts)
    share = (score * size + 1) / (size + 2)  # never 0 or 1, which would claim certainty
    return math.sqrt(share * (1 - share) / size)


def smallest_within_noise(history: History) -> Run | None:
    ranked = rank(history.trials())
    if not ranked:
        return None
    best = merit(ranked[0])[0]
    close = [run for run in ranked if merit(run)[0] >= best - noise(history, best)]
    return min(close, key=lambda run: run.weights)


def sentences(history: History) -> list[str]:
    found = list(_diverging(history))
    if run := history.model_run():
        found = [*_edges(history, run), *found, *_rising(history, run), *_too_close(history)]
    elif not found:
        found = ["No trial completed. Run more trials, or lower learning_rate and init_stddev."]
    return found or ["Nothing stands out in these trials."]


def _edges(history: History, run: Run) -> Iterator[str]:
    place = stored_space(history.sweep.file, history.sweep.defaults).locate(run.config) or {}
    said = set()
    for axis, value in place.items():
        leaf, rule = axis.leaf, PARAMS[axis.param].rule
        if not isinstance(leaf, Range) or leaf.count() < 3:  # of two values, both are edges
            continue
        low, here, high = map(math.log if leaf.log else float, (leaf.low, value, leaf.high))
        share = (here - low) / (high - low)
        least = rule.low if isinstance(rule, Number) else int(axis.part != "depth")
        if share >= 1 - EDGE:
            edge, remedy = "top", "Raise its high end"
        elif share <= EDGE and leaf.low > least:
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
        yield "Every run diverged. Lower learning_rate or init_stddev by a factor of ten or more."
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
    last = run.curve[-1]
    earlier = [point.score for point in run.curve if point.epoch <= last.epoch * 2 / 3]
    if earlier and last.score >= max(point.score for point in run.curve):
        gain = last.score - max(earlier)
        if gain > noise(history, last.score):
            length = "steps" if "steps" in run.params else "epochs"
            yield (
                f"The winner's score was still rising at the end: {gain:+.4f} in the last third. "
                f"Try more than {run.params[length]:,} {length}."
            )


def _too_close(history: History) -> Iterator[str]:
    winner = history.sweep.winner
    if history.sweep.kind == "train":
        return
    scores = {f.trial: f.mean for f in (winner.finalists if winner else ()) if f.mean is not None}
    scores = scores or {run.trial: merit(run)[0] for run in rank(history.trials())[:3]}
    best = max(scores.values())
    close = [trial for trial, score in scores.items() if best - score <= noise(history, best)]
    if len(close) > 1:
        yield (
            f"Trials {', '.join(map(str, close[:-1]))} and {close[-1]} are too close to tell "
            f"apart: they lie within {noise(history, best):.4f}, the standard error on "
            f"{history.sweep.data.sizes[1]:,} validation examples. Take the smallest, or raise "
            "data.validation in a new sweep."
        )
