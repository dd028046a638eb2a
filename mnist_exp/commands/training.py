"""Train one config on one or more seeds."""

from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from mnist_exp.commands import exporting
from mnist_exp.commands.request import Request
from mnist_exp.commands.session import open_session
from mnist_exp.errors import Error, InputError, TrackingError, suggest
from mnist_exp.exports import configs, folder
from mnist_exp.progress import Progress
from mnist_exp.search.repeats import Repeats
from mnist_exp.spec.params import Config, brief
from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.history import History
from mnist_exp.store.records import Links, Run, test_name
from mnist_exp.store.summary import Best, Spread, best_of, spread
from mnist_exp.tasks.catalogue import METRICS, task_of

MAX_SEEDS = 1000
EXPECTED_KEYS = (*METRICS, *map(test_name, METRICS), "weights_hash", *configs.CAUSES)


class SeedResult(Struct, frozen=True):
    seed: int
    state: str
    reason: str
    score: float | None
    test_score: float | None
    val_accuracy: float | None
    test_accuracy: float | None
    run_id: str | None


class TrainSummary(Struct, frozen=True):
    """What `train --json` prints. The scores are means over the complete runs."""

    name: str
    task: str
    metric: str
    score: float | None
    test_score: float | None
    val_accuracy: float | None
    test_accuracy: float | None
    spreads: dict[str, Spread]
    test_baseline: float | None
    model: Best | None  # the first seed's, with the counts, the interval and the baselines
    warnings: list[str]
    runs: list[SeedResult]
    matched: bool | None  # with the file's `expect`, if it has one
    differences: list[str]


@dataclass(frozen=True)
class Trained:
    folder: SweepFolder
    history: History
    summary: TrainSummary
    tracking_error: TrackingError | None


def check(request: Request, seeds: int) -> None:
    if request.without_file is not None:
        raise InputError("`train` takes a file with one config; give the data with --data.")
    if swept := request.spec.space.swept:
        raise request.spec.node("params", swept[0]).error(
            "`train` takes one config, and this has several values. "
            f"Use `mnist-exp sweep`, or fix it with --set params.{swept[0]}=VALUE."
        )
    metric = str(request.spec.metric).lower()
    for key, node in request.spec.expect.items():
        if key not in (*EXPECTED_KEYS, metric, test_name(metric)):
            raise node.error(f"unknown key. {suggest(key, EXPECTED_KEYS)}")
        node.text()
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
        record = session.record
        if not session.run(Repeats(session.setup.spec, session.runner), test):
            record.update(state="failed", reason=explain(record.trials()[0]))
        elif output:
            folder.write(output, exporting.gather(record.folder, record, progress.note))
        record.keep_weights([])
    history = record.snapshot()
    expected = {key: node.text() for key, node in request.spec.expect.items()}
    summary = _summarise(history, session.publisher.links.run_ids, expected)
    return Trained(record.folder, history, summary, session.tracking_error())


def raise_any_failure(trained: Trained) -> None:
    if trained.history.sweep.state == "failed":
        raise Error(trained.history.sweep.reason)
    if trained.tracking_error:
        raise trained.tracking_error


def explain(run: Run) -> str:
    remedy = (
        f" {_remedy(run.config)}"
        if run.state == "diverged" and "learning_rate" in run.params
        else ""
    )
    return f"Seed {run.seed} {run.state}: {run.reason}.{remedy}"


def _remedy(config: Config) -> str:
    stddev, rate = config.get("init_stddev"), config["learning_rate"]
    lower_rate = f"lower `learning_rate` from {brief(rate)} to {brief(rate / 10)}"
    if isinstance(stddev, float) and stddev >= 0.5:
        return f"Try `init_stddev: auto` in place of {brief(stddev)}, or {lower_rate}."
    return f"Try to {lower_rate}."


def _summarise(history: History, run_ids: dict[str, str], expected: dict[str, str]) -> TrainSummary:
    sweep, runs, result = history.sweep, history.trials(), history.result
    usual = task_of(sweep.data.inputs).usual if sweep.data else ()
    scores = {run.key: (run.outcome.scores if run.outcome else {}) | run.test for run in runs}
    names = list(dict.fromkeys([*(metric.name for metric in usual), sweep.metric]))
    spreads = {}
    for name in (*names, *map(test_name, names if sweep.data else ())):
        if found := spread([each[name] for each in scores.values() if name in each]):
            spreads[name] = found

    def headlines(values: dict[str, float]) -> dict[str, float | None]:
        return {
            "score": values.get(sweep.metric),
            "test_score": values.get(test_name(sweep.metric)) if sweep.data else None,
            "val_accuracy": values.get("val_accuracy"),
            "test_accuracy": values.get("test_accuracy"),
        }

    comparison = configs.compare(expected, sweep, runs[0], result)
    return TrainSummary(
        name=sweep.name,
        task=sweep.task,
        metric=sweep.metric,
        **headlines({name: each.mean for name, each in spreads.items()}),
        spreads=spreads,
        test_baseline=result.assessment.baseline if result and result.assessment else None,
        model=best_of(history, Links(run_ids=run_ids)),
        warnings=history.warnings(),
        runs=[
            SeedResult(
                seed=run.seed,
                state=run.state,
                reason="" if run.outcome else explain(run),
                **headlines(scores[run.key]),
                run_id=run_ids.get(run.uid),
            )
            for run in runs
        ],
        matched=comparison.matched,
        differences=comparison.differences,
    )
