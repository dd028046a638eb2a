"""Which params matter to the score."""

import warnings
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from mnist_exp.search.study import new_study, quietly
from mnist_exp.spec.params import show
from mnist_exp.store.history import History, by_last_score
from mnist_exp.store.records import Run

# The best quarter of trials is compared with all, which takes some trials for each param.
FEWEST_TRIALS, TRIALS_PER_PARAM = 20, 4


def param_importance(history: History) -> dict[str, float]:
    """Optuna's PED-ANOVA on one study of all ended trials, valued by their place in the order.

    So pruned and diverged trials count, and a conditional param weighs as its trials do.
    """
    ordered, swept = by_last_score(history.trials(), history.sweep.goal), history.sweep.swept
    if len(ordered) < max(FEWEST_TRIALS, TRIALS_PER_PARAM * len(swept)):
        return {}
    rows = [
        {n: _measurable(v, run) for n, v in run.config.items() if n in swept} for run in ordered
    ]
    columns = {name: [row[name] for row in rows if name in row] for name in swept}
    axes = {name: _axis_through(values) for name, values in columns.items() if len(set(values)) > 1}
    trials = [
        optuna.trial.create_trial(
            params={name: row[name] for name in axes if name in row},
            distributions={name: axes[name] for name in axes if name in row},
            value=place,
        )
        for place, row in enumerate(rows)
    ]
    with quietly(), warnings.catch_warnings(action="ignore"):  # of a case with very few trials
        evaluator = PedAnovaImportanceEvaluator(target_quantile=0.25)
        study = new_study(trials, "minimize")
        shares = get_param_importances(study, evaluator=evaluator) if axes else {}
    return {name: float(share) for name, share in shares.items()}


def _measurable(value: Any, run: Run) -> Any:
    """Layers count by their weights."""
    return (run.size or show(value)) if isinstance(value, tuple) else value


def _axis_through(values: list[Any]) -> BaseDistribution:
    if any(isinstance(value, str | bool | None) for value in values):
        return CategoricalDistribution(list(dict.fromkeys(values)))
    low, high = min(values), max(values)
    return FloatDistribution(low, high, log=low > 0 and high > 10 * low)
