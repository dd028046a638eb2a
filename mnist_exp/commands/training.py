"""Train one config on one or more seeds."""

from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from mnist_exp.commands.request import Request
from mnist_exp.commands.session import open_session
from mnist_exp.errors import Error, InputError, TrackingError
from mnist_exp.exports import bundle, configs, folder
from mnist_exp.progress import Progress
from mnist_exp.spec.params import Config, brief
from mnist_exp.store.history import History, Spread, spread
from mnist_exp.store.records import Run, Winner

MAX_SEEDS = 1000


class SeedResult(Struct, frozen=True):
    seed: int
    state: str
    reason: str
    val_accuracy: float | None
    test_accuracy: float | None
    run_id: str | None


class TrainSummary(Struct, frozen=True):
    """What `train --json` prints. The accuracies are means over the complete runs."""

    name: str
    metric: str
    val_accuracy: float | None
    test_accuracy: float | None
    spreads: dict[str, Spread]
    test_baseline: float | None
    runs: list[SeedResult]
    matched: bool | None  # with the file's `expect`, if it has one
    differences: list[str]


@dataclass(frozen=True)
class Trained:
    history: History
    summary: TrainSummary
    tracking_error: TrackingError | None


def check(request: Request, seeds: int) -> None:
    if swept := request.spec.space.swept:
        raise request.spec.node("params", swept[0]).error(
            "`train` takes one config, and this has several values. "
            f"Use `mnist-exp sweep`, or fix it with --set params.{swept[0]}=VALUE."
        )
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds must be from 1 to {MAX_SEEDS:,}, found {seeds}.")


def run(
    request: Request, seeds: int, test: bool, output: Path | None, progress: Progress
) -> Trained:
    check(request, seeds)
    if output:
        folder.check(output)
    request = replace(request, spec=replace(request.spec, trials=seeds))
    with open_session(request, "train", progress) as session:
        spec, runner, ledger = session.spec, session.runner, session.ledger
        config = spec.space.only()
        waiting = [runner.new_run("train", n, spec.seed + n, config) for n in range(seeds)]
        while waiting or runner.flights:
            while waiting and runner.has_room():
                runner.start(waiting.pop(0))
            runner.advance(goes_on=lambda run, level: True, keeps_weights=lambda run: True)
        # The first seed is the model: picking the best one would be picking luck.
        keys = [run.key for run in ledger.trials() if run.outcome]
        session.conclude(Winner(keys[0], keys) if keys else None, test)
        ledger.folder.keep_weights(keys[:1])
        if not keys:
            ledger.update(state="failed", reason=explain(ledger.trials()[0]))
        elif output:
            folder.write(output, bundle.gather(ledger.folder, ledger))
    history = ledger.snapshot()
    summary = _summarise(history, session.publisher.links.run_ids, dict(spec.expect))
    return Trained(history, summary, session.tracking_error())


def raise_any_failure(trained: Trained) -> None:
    if trained.history.sweep.state == "failed":
        raise Error(trained.history.sweep.reason)
    if trained.tracking_error:
        raise trained.tracking_error


def explain(run: Run) -> str:
    remedy = f" {_remedy(run.config)}" if run.state == "diverged" else ""
    return f"Seed {run.seed} {run.state}: {run.reason}.{remedy}"


def _remedy(config: Config) -> str:
    stddev, rate = config.get("init_stddev"), config["learning_rate"]
    lower_rate = f"lower `learning_rate` from {brief(rate)} to {brief(rate / 10)}"
    if isinstance(stddev, float) and stddev >= 0.5:
        return f"Try `init_stddev: auto` in place of {brief(stddev)}, or {lower_rate}."
    return f"Try to {lower_rate}."


def _summarise(history: History, run_ids: dict[str, str], expect: dict[str, str]) -> TrainSummary:
    sweep, runs = history.sweep, history.trials()
    outcomes = [run.outcome for run in runs if run.outcome]
    tests = [run.test for run in runs if run.test]
    values = {
        "val_accuracy": [outcome.val_accuracy for outcome in outcomes],
        sweep.metric: [outcome.score for outcome in outcomes],
        "test_accuracy": [test.accuracy for test in tests],
        sweep.test_metric: [test.score for test in tests],
    }
    spreads = {name: found for name, each in values.items() if (found := spread(each))}
    differences = configs.compare(expect, sweep, runs[0]) if expect else []
    results = ("the run", "weights_hash", "val_", "test_")
    return TrainSummary(
        name=sweep.name,
        metric=sweep.metric,
        val_accuracy=spreads["val_accuracy"].mean if outcomes else None,
        test_accuracy=spreads["test_accuracy"].mean if tests else None,
        spreads=spreads,
        test_baseline=sweep.winner.baseline if sweep.winner else None,
        runs=[
            SeedResult(
                run.seed,
                run.state,
                "" if run.outcome else explain(run),
                run.outcome.val_accuracy if run.outcome else None,
                run.test.accuracy if run.test else None,
                run_ids.get(run.uid),
            )
            for run in runs
        ],
        matched=not any(each.startswith(results) for each in differences) if expect else None,
        differences=differences,
    )
