"""A sweep in brief: what `sweep`, `status` and `list` show, and a server keeps for colleagues."""

import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from mnist_exp.store.history import History
from mnist_exp.store.records import Finalist, Links, test_name
from mnist_exp.text import plural, show_score

STATES = ("complete", "pruned", "diverged", "failed", "running", "interrupted")
LEADERS = 5


class Spread(Struct, frozen=True):
    mean: float
    deviation: float | None
    count: int

    def __str__(self) -> str:
        """With no ±, which would be taken for the doubt about the score. The seed adds little."""
        if self.deviation is None:
            return show_score(self.mean)
        deviation = f"deviation {show_score(self.deviation)}" if self.deviation else "all equal"
        return f"{show_score(self.mean)}, mean of {self.count} seeds ({deviation})"


def spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Spread(statistics.fmean(values), deviation, len(values))


class Best(Struct, frozen=True):
    trial: int
    run_id: str | None
    params: dict[str, Any]
    seed: int
    score: float
    val_accuracy: float | None  # None for regression, as are the other accuracies
    test_accuracy: float | None
    test_score: float | None
    test_baseline: float | None
    provisional: bool
    confirmed: Spread | None  # of the score, over fresh seeds
    confirmed_test_accuracy: Spread | None
    scores: dict[str, float] = {}  # the model's, by every metric, on validation and on the test
    validation_count: int | None = None
    standard_error: float | None = None  # of `score`
    fold_scores: list[float] = []
    test_count: int | None = None
    test_interval: tuple[float, float] | None = None  # 95%
    test_linear_baseline: float | None = None
    test_score_without_repeats: float | None = None
    test_meetings: int = 0  # how many of the sweep's winners the test set has met
    positive: str | None = None
    threshold: float | None = None


class Leader(Struct, frozen=True):
    trial: int
    score: float
    params: dict[str, Any]


class Summary(Struct, frozen=True):
    """Servers hold those of earlier releases, so a new field needs a default."""

    name: str
    state: str
    reason: str
    metric: str
    budget: int | None  # None: as many trials as `timeout` allows
    trials: dict[str, int]  # of those that fit the file
    unfit: int
    swept: list[str]
    best: Best | None
    leaders: list[Leader]
    finalists: list[Finalist]
    importance: dict[str, float]
    started: float
    experiment_id: str | None
    parent_run_id: str | None
    model_uri: str | None
    task: str = "classification"
    goal: str = "maximize"
    damage: list[str] = []
    warnings: list[str] = []
    column_importance: dict[str, float] = {}  # of the first few
    kind: str = "sweep"

    @property
    def done(self) -> int:
        return sum(self.trials.values()) - self.trials["running"] - self.trials["interrupted"]

    @property
    def progress(self) -> str:
        if not self.budget or self.budget < self.done:
            return plural(self.done, "trial")
        return f"{self.done:,} of {plural(self.budget, 'trial')}"

    def as_interrupted(self) -> "Summary":
        stopped = self.trials["interrupted"] + self.trials["running"]
        trials = self.trials | {"running": 0, "interrupted": stopped}
        return replace(self, state="interrupted", trials=trials)


def summarise(history: History, links: Links) -> Summary:
    sweep, result = history.sweep, history.result
    counts: Counter[str] = Counter(run.state for run in history.trials())
    is_logged = result and links.predictor in ("", result.digest)
    leaders = []
    for run in history.ranked()[:LEADERS]:
        assert run.outcome is not None
        swept = {name: value for name, value in run.config.items() if name in sweep.swept}
        leaders.append(Leader(run.trial, run.outcome.score, swept))
    return Summary(
        name=sweep.name,
        state=sweep.state,
        reason=sweep.reason,
        metric=sweep.metric,
        budget=sweep.trials,
        trials={state: counts[state] for state in STATES},
        unfit=len(sweep.unfit),
        swept=sweep.swept,
        best=best_of(history, links),
        leaders=leaders,
        finalists=result.finalists if result else [],
        importance=result.importance if result else {},
        started=sweep.started,
        experiment_id=links.experiment_id or None,
        parent_run_id=links.parent_run_id or None,
        model_uri=(links.model_uri or None) if is_logged else None,
        task=sweep.task,
        goal=sweep.goal,
        kind=sweep.kind,
        damage=history.damage,
        warnings=history.warnings(),
        column_importance=dict(islice(result.column_importance.items(), 10)) if result else {},
    )


def best_of(history: History, links: Links) -> Best | None:
    run, result = history.model_run(), history.result
    if run is None or run.outcome is None:
        return None
    seeds = result.runs if result and run.kind != "trial" else []
    test = run.test if result else {}
    scores = run.outcome.scores | test
    accuracies = [seed.test["test_accuracy"] for seed in seeds if "test_accuracy" in seed.test]
    tested, data = result.assessment if result else None, history.sweep.data
    predictor = result.predictor if result else None
    decision = (predictor or run.outcome).decision
    inputs = predictor or (data.inputs if data else None)
    return Best(
        trial=run.trial,
        run_id=links.run_ids.get(run.uid),
        params=dict(run.config),
        seed=run.seed,
        score=run.outcome.score,
        val_accuracy=scores.get("val_accuracy"),
        test_accuracy=test.get("test_accuracy"),
        test_score=test.get(test_name(history.sweep.metric)),
        test_baseline=tested.baseline if tested else None,
        provisional=result is None,
        confirmed=spread([seed.outcome.score for seed in seeds if seed.outcome]),
        confirmed_test_accuracy=spread(accuracies),
        scores=scores,
        validation_count=data.scored_rows if data else None,
        standard_error=run.outcome.standard_error if data else None,
        fold_scores=run.outcome.fold_scores,
        test_count=data.sizes["test"] if data and tested else None,
        test_interval=tested.interval if tested else None,
        test_linear_baseline=tested.linear_baseline if tested else None,
        test_score_without_repeats=tested.score_without_repeats if tested else None,
        test_meetings=len(result.tested) if result else 0,
        positive=inputs.classes[inputs.positive]
        if inputs and inputs.positive is not None
        else None,
        threshold=decision.threshold,
    )
