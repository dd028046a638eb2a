"""Run a sweep, or show what it would do."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from mnist_exp.commands.request import Request
from mnist_exp.commands.session import earlier_sweep, in_worker, open_session, start_workers
from mnist_exp.commands.setup import set_up
from mnist_exp.errors import Error, TrackingError
from mnist_exp.progress import Progress
from mnist_exp.store.folders import Store
from mnist_exp.store.history import History
from mnist_exp.store.summary import Summary


@dataclass(frozen=True)
class Swept:
    history: History
    summary: Summary
    tracking_error: TrackingError | None


def run(request: Request, progress: Progress) -> Swept:
    with open_session(request, "sweep", progress) as session:
        # Optuna loads while the workers do.
        from mnist_exp.search.searching import Search

        if not session.run(Search(session.setup.spec, session.runner, session.deadline())):
            session.record.update(state="failed", reason=_why_no_winner(session.record))
    return Swept(session.record.snapshot(), session.summary(), session.tracking_error())


def raise_any_failure(swept: Swept) -> None:
    if swept.summary.state == "failed":
        raise Error(f"{swept.summary.reason} {swept.tracking_error or ''}".strip())
    if swept.tracking_error:
        raise swept.tracking_error


def _why_no_winner(history: History) -> str:
    states: Counter[str] = Counter(run.state for run in history.trials())
    remedy = "Check the code." if history.sweep.code else "Lower `learning_rate` or `init_stddev`."
    if states["complete"]:
        return f"No winner: every complete config diverged or failed on a fresh seed. {remedy}"
    if states["failed"] or not states["diverged"]:
        reasons = [run.reason for run in history.trials() if run.state == "failed"]
        remedy = f"The last failed because {reasons[-1]}." if reasons else "Raise --trials."
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"No winner: no trial completed ({counts}). {remedy}"


def dry_run(request: Request) -> dict[str, Any]:
    """Checks the file and the data, and writes nothing."""
    from mnist_exp.search.sampler import Sampler

    earlier = earlier_sweep(Store(request.store).sweep_folder(request.spec.name))
    with ExitStack() as stack:
        workers = (
            stack.enter_context(closing(start_workers(request, Progress().note)))
            if request.spec.code
            else None
        )
        setup = set_up(request, earlier, partial(in_worker, workers) if workers else None)
    spec, data = setup.spec, setup.data
    sampler = Sampler(spec, setup.goal, list, setup.trainer.first_guesses(spec.space))
    configs = []
    for number in range(int(min(5, spec.trials or 5, spec.space.size()))):
        configs.append(sampler.draw(number)[0])
        sampler.take(configs[-1])
    plan = {
        "name": spec.name,
        "file": spec.as_yaml(),
        "task": data.inputs.task if data else spec.trainer,
        "metric": spec.metric,
        "swept": spec.space.swept,
        "notes": setup.notes,
        "warnings": setup.warnings,
        "configs": configs,
    }
    if data is None:
        return plan
    parts = data.splits.parts()
    return plan | {
        "folds": data.splits.folds,
        "inputs": data.inputs.size,
        "constant_inputs": int((~data.varying).sum()),
        "image": data.inputs.image,
        "columns": setup.columns,
        "split": {name: len(rows) for name, rows in parts.items()},
        "classes": {
            label: {name: int((data.y[rows] == index).sum()) for name, rows in parts.items()}
            for index, label in enumerate(data.inputs.classes)
        },
    }
