"""Records made up for tests of what is computed from them."""

from mnist_exp.store.history import History
from mnist_exp.store.records import DataFacts, Outcome, Point, Run, Sweep

ORIGIN = dict.fromkeys(("user", "git_commit", "processor", "tensorflow", "numpy", "mnist-exp"), "x")


def run_of(number, config, score, curve=None):
    """Complete with this score, or diverged if it is None."""
    weights = 100 + 50 * sum(config.get("hidden_sizes", ()))
    facts = ("trial", number, number, dict(config), f"{number:032x}", weights, 1000.0 + number)
    if score is None:
        return Run(*facts, state="diverged", reason="not finite", ended=1001.0 + number)
    points = [
        Point(10 * n, 100 * n, float(n), 1 / n, 1.1 / n, value, value, 1000.0 + n)
        for n, value in enumerate(curve or [score * 0.9, score, score], 1)
    ]
    outcome = Outcome(score, score, 0.3, 1.0, len(points), "hash")
    return Run(
        *facts, state="complete", curve=points, outcome=outcome, seconds=1.0, ended=1001.0 + number
    )


def history_of(spec, runs, classes=("a", "b")):
    inputs = {"classes": list(classes), "image": None}
    data = DataFacts(spec.data.plain(), "digest", (5000, 1000, 1000), [900, 100], inputs)
    facts = (spec.as_yaml(), len(runs), "val_accuracy", spec.space.swept, {}, data, ORIGIN)
    return History(Sweep("sweep", spec.name, "f" * 32, 1000.0, *facts), {r.key: r for r in runs})
