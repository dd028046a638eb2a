"""Run a sweep, or show what it would do."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from mnist_exp.commands.request import Request
from mnist_exp.commands.session import open_session
from mnist_exp.errors import Error, TrackingError
from mnist_exp.progress import Progress
from mnist_exp.store.history import History, Summary


@dataclass(frozen=True)
class Swept:
    history: History
    summary: Summary
    tracking_error: TrackingError | None


def run(request: Request, progress: Progress) -> Swept:
    with open_session(request, "sweep", progress) as session:
        # Optuna loads while the workers do.
        from mnist_exp.search.coordinator import Coordinator

        winner = Coordinator(session.spec, session.runner).run()
        session.conclude(winner)
        if winner is None:
            session.ledger.update(state="failed", reason=_why_no_winner(session.ledger))
    return Swept(session.ledger.snapshot(), session.summary(), session.tracking_error())


def raise_any_failure(swept: Swept) -> None:
    if swept.summary.state == "failed":
        raise Error(f"{swept.summary.reason} {swept.tracking_error or ''}".strip())
    if swept.tracking_error:
        raise swept.tracking_error


def _why_no_winner(history: History) -> str:
    states: Counter[str] = Counter(run.state for run in history.trials())
    remedy = "Lower `learning_rate` or `init_stddev`."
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

    spec, prepared = request.load_data()
    data = prepared.dataset
    sampler = Sampler(spec, data.train.x.shape[1], list)
    parts = {"train": data.train, "validation": data.validation, "test": data.test}
    counts = {name: data.counts(part) for name, part in parts.items()}
    return {
        "name": spec.name,
        "file": spec.as_yaml(),
        "metric": spec.metric,
        "swept": spec.space.swept,
        "notes": prepared.notes,
        "inputs": len(data.used),
        "constant_inputs": int((~data.used).sum()),
        "image": prepared.inputs["image"],
        "columns": prepared.columns,
        "split": {name: len(part.y) for name, part in parts.items()},
        "classes": {
            label: {name: int(count[index]) for name, count in counts.items()}
            for index, label in enumerate(prepared.inputs["classes"])
        },
        "configs": [sampler.draw(n)[0] for n in range(int(min(5, spec.trials, spec.space.size())))],
    }
