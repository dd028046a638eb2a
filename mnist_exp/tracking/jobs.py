"""What the MLflow helper process can be asked to do. MLflow is imported inside the jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.history import Standing
from mnist_exp.store.records import Links, Run, Sweep
from mnist_exp.store.summary import Summary
from mnist_exp.tracking.target import Target

if TYPE_CHECKING:
    from mnist_exp.tracking.mirror import Mirror

_mirrors: "dict[str, Mirror]" = {}


@contextmanager
def _mirror(target: Target, sweep: Sweep) -> "Iterator[Mirror]":
    """After any failure, what MLflow holds is unknown, so the next job asks it afresh."""
    from mnist_exp.tracking.client import explained
    from mnist_exp.tracking.mirror import Mirror

    with explained(target):
        mirror = _mirrors.pop(sweep.uid, None) or Mirror(target, sweep)
        yield mirror
        _mirrors[sweep.uid] = mirror


def connect(target: Target, sweep: Sweep, uids: dict[str, str]) -> Links:
    from mnist_exp.tracking import client

    with client.explained(target, client.FIRST_CONTACT_SECONDS):
        client.first_contact(target)
    with _mirror(target, sweep) as mirror:
        mirror.set_aside_lost_runs(sweep, uids)
        mirror.check_artifacts()
        return Links(target.address, mirror.experiment_id)


def send_runs(
    target: Target, sweep: Sweep, runs: list[Run], standings: dict[str, Standing]
) -> Links:
    """The links hold the runs that were sent; the rest are for the next call."""
    with _mirror(target, sweep) as mirror:
        sent = runs[: mirror.send_runs(sweep, runs, standings)]
        ids = {run.uid: mirror.entries[run.uid].run_id for run in sent}
        return Links(target.address, mirror.experiment_id, mirror.parent_id or "", run_ids=ids)


def send_progress(
    target: Target, sweep: Sweep, summary: Summary, curve: list[tuple[float, float]]
) -> None:
    from mnist_exp.tracking import results

    with _mirror(target, sweep) as mirror:
        results.send_progress(mirror, sweep, summary, curve)


def send_files(target: Target, sweep: Sweep, folder: SweepFolder) -> tuple[str, str]:
    from mnist_exp.tracking import results

    with _mirror(target, sweep) as mirror:
        return results.send_files(mirror, folder)


def warm_up(_: Target) -> None:
    from mnist_exp.tracking import model

    model.warm_up()


def look_again(target: Target, sweep: Sweep) -> None:
    """Ask MLflow afresh what it holds."""
    _mirrors.pop(sweep.uid, None)
    with _mirror(target, sweep):
        pass


def read_summaries(target: Target, name: str | None) -> list[Summary]:
    from mnist_exp.tracking import remote

    return remote.summaries(target, name)


def download_record(target: Target, summary: Summary, folder: Path) -> None:
    from mnist_exp.tracking import remote

    remote.download_record(target, summary, folder)


def delete(target: Target, name: str, uids: list[str]) -> None:
    from mnist_exp.tracking import deleting

    deleting.delete(target, name, uids)


def serve_ui(target: Target, port: int) -> None:
    from mnist_exp.tracking import server

    server.serve(target, port)
