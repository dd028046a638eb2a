"""A run as a sweep file that trains it again."""

from typing import Any

from mnist_exp.errors import Error
from mnist_exp.spec.document import dump
from mnist_exp.store.history import History
from mnist_exp.store.records import Run, Sweep

WHAT_WEIGHTS_DEPEND_ON = ("processor", "tensorflow", "numpy", "mnist-exp")


def expectation(sweep: Sweep, run: Run) -> dict[str, Any]:
    expect: dict[str, Any] = {}
    if run.outcome:
        expect = {"val_accuracy": run.outcome.val_accuracy, sweep.metric: run.outcome.score}
        expect |= {"test_accuracy": run.test.accuracy} if run.test else {}
        expect |= {"weights_hash": run.outcome.weights_hash}
    origin = sweep.origin
    return (
        expect | {"data_hash": sweep.data.digest} | {k: origin[k] for k in WHAT_WEIGHTS_DEPEND_ON}
    )


def run_config(sweep: Sweep, run: Run, suffix: str | None = None) -> str:
    return dump(
        {
            "name": f"{sweep.name[:180]}-{suffix or run.key}",
            "data": sweep.data.source,
            "metric": sweep.metric,
            "seed": run.seed,
            "params": dict(run.config),
            "expect": expectation(sweep, run),
        }
    )


def best(history: History) -> str:
    run = history.model_run()
    if run is None:
        raise Error(
            f"`{history.sweep.name}` has no complete trial, so there is nothing to export. "
            "See `mnist-exp status`, and run the sweep on."
        )
    if history.sweep.winner:
        heading = "# `mnist-exp train` on this file gives the exported model again.\n"
    else:
        heading = f"# Provisional: trial {run.trial} is the best so far, not confirmed or tested.\n"
    return heading + run_config(history.sweep, run, "best")


def compare(expected: dict[str, str], sweep: Sweep, run: Run) -> list[str]:
    """What differs between a file's `expect` and the run that was just trained from it."""
    found = {key: str(value) for key, value in expectation(sweep, run).items()}
    differences = [
        f"{key} is {found[key]}, expected {value}"
        for key, value in expected.items()
        if found.get(key, value) != value
    ]
    return differences if run.outcome else [f"the run {run.state}", *differences]
