"""A run as a sweep file that trains it again, and the check that it did."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mnist_exp.errors import Error
from mnist_exp.spec.code import FROM_PYTHON
from mnist_exp.spec.document import dump, parse, to_python
from mnist_exp.spec.sweep import CODE_KEYS, FILE_FORMAT
from mnist_exp.store.history import History
from mnist_exp.store.records import Result, Run, Sweep, test_name

WHAT_WEIGHTS_DEPEND_ON = ("processor", "tensorflow", "numpy", "mnist-exp")
CAUSES = ("data_hash", *WHAT_WEIGHTS_DEPEND_ON)  # they may explain a difference, but are none


def _results(run: Run, result: Result | None) -> dict[str, Any]:
    """With a result, the weights are those of its model, which may be a refit."""
    if run.outcome is None:
        return {}
    weights_hash = (result or run.outcome).weights_hash
    return run.outcome.scores | run.test | ({"weights_hash": weights_hash} if weights_hash else {})


def _causes(sweep: Sweep, origin: Mapping[str, str]) -> dict[str, str]:
    data = {"data_hash": sweep.data.digest} if sweep.data else {}
    return data | {key: origin[key] for key in WHAT_WEIGHTS_DEPEND_ON}


def _trained(sweep: Sweep, is_beside_code: bool) -> dict[str, Any]:
    """The keys that say what is trained, and on what."""
    keys: dict[str, Any] = {"data": sweep.data.source} if sweep.data else {}
    if sweep.code is None:
        return keys | {"metric": sweep.metric}
    code, reference = sweep.code, sweep.code.reference
    if is_beside_code and (".py:" in reference or reference == FROM_PYTHON):
        reference = f"{code.modules[0].file}:{code.function}"
    metric = {"name": sweep.metric, "goal": sweep.goal}
    return {CODE_KEYS[sweep.trainer]: reference} | keys | {"metric": metric}


def run_config(sweep: Sweep, run: Run) -> str:
    return dump(_content(sweep, run, run.key, None, is_beside_code=False))


def _content(
    sweep: Sweep, run: Run, suffix: str, result: Result | None, is_beside_code: bool
) -> dict[str, Any]:
    shown = sweep.metric, test_name(sweep.metric), "val_accuracy", "test_accuracy", "weights_hash"
    results = {key: value for key, value in _results(run, result).items() if key in shown}
    return {
        "format": FILE_FORMAT,
        "name": f"{sweep.name[:180]}-{suffix}",
        **_trained(sweep, is_beside_code),
        "seed": run.seed,
        **({"refit": False} if sweep.data else {}) | (result.settings if result else {}),
        "params": dict(run.config),
        "expect": results | _causes(sweep, (result or sweep).origin),
    }


def best(history: History, is_beside_code: bool = False) -> str:
    run, result = history.model_run(), history.result
    if run is None:
        raise Error(
            f"`{history.sweep.name}` has no complete trial, so there is nothing to export. "
            "See `mnist-exp status`, and run the sweep on."
        )
    if result:
        what = "gives the exported model" if history.sweep.data else "runs the winner"
        heading = f"# `mnist-exp train` on this file {what} again.\n"
    else:
        heading = f"# Provisional: trial {run.trial} is the best so far, not confirmed or tested.\n"
    return heading + dump(_content(history.sweep, run, "best", result, is_beside_code))


def of_trial(history: History, run: Run) -> str:
    """Any trial, to be finished as the winner was."""
    stored = parse(history.sweep.file, "the stored sweep").mapping()
    settings = {key: to_python(stored[key]) for key in ("refit", "threshold") if key in stored}
    file = _content(history.sweep, run, f"trial-{run.trial}", None, is_beside_code=False)
    if settings.get("refit"):  # which gives other weights
        file["expect"].pop("weights_hash", None)
    return dump(file | settings)


@dataclass(frozen=True)
class Comparison:
    matched: bool | None  # None: nothing that the file expects is a result of this run
    differences: list[str]


def compare(
    expected: Mapping[str, str], sweep: Sweep, run: Run, result: Result | None = None
) -> Comparison:
    """A file's `expect` against the run that was just trained from it."""
    results = _results(run, result) | _causes(sweep, sweep.origin)
    found = {key.lower(): value for key, value in results.items()}
    was_tested = bool(run.test) or not sweep.data
    wanted = {k: v for k, v in expected.items() if was_tested or not k.startswith("test_")}
    differing = [key for key, value in wanted.items() if not _is_same(found.get(key), value)]
    differences = [
        f"{key} is {found.get(key, 'not measured')}, expected {wanted[key]}" for key in differing
    ]
    if expected and run.outcome is None:
        return Comparison(False, [f"the run {run.state}", *differences])
    if not wanted.keys() - CAUSES:
        return Comparison(None, differences)
    return Comparison(not set(differing) - set(CAUSES), differences)


def _is_same(found: object, expected: str) -> bool:
    if not isinstance(found, float):
        return found == expected
    try:
        return math.isclose(found, float(expected), rel_tol=1e-9)
    except ValueError:
        return False
