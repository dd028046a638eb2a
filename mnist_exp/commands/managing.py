"""Stop a running sweep, or delete one."""

import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack

from mnist_exp import machine
from mnist_exp.commands.reading import READER, Sweeps
from mnist_exp.errors import Error, InputError
from mnist_exp.store import loading
from mnist_exp.store.folders import SweepFolder
from mnist_exp.tracking import jobs
from mnist_exp.tracking.target import Target

START_SECONDS = 10  # between a sweep's taking its lock and naming its process
STOP_SECONDS = 120


def stop(sweeps: Sweeps, name: str) -> bool:
    """As Ctrl-C would, and wait until it has. Returns whether it was running."""
    folder = sweeps.store.sweep_folder(name)
    if not folder.exists():
        sweeps.refuse_unknown(name)
    deadline = time.monotonic() + START_SECONDS
    while not ((owner := folder.owner()) and machine.is_running(owner) and folder.is_claimed()):
        if not folder.is_claimed():
            return False
        if time.monotonic() > deadline:
            where = f" on {owner.host}" if owner else ""
            raise InputError(f"`{name}` runs{where}, out of this command's reach. Stop it there.")
        time.sleep(0.1)
    os.kill(owner.pid, signal.SIGINT)
    deadline = time.monotonic() + STOP_SECONDS
    while folder.is_claimed():
        if time.monotonic() > deadline:
            raise Error(f"`{name}` has not stopped. `kill -9 {owner.pid}` loses no finished trial.")
        time.sleep(0.1)
    return True


def delete(sweeps: Sweeps, name: str, is_sure: Callable[[str], bool]) -> bool:
    """With the `train` runs of that name. MLflow goes first, so that a failure can be repeated."""
    own = sweeps.store.sweep_folder(name)
    folders = [each for each in (own, *sweeps.store.training_folders(name)) if each.exists()]
    if not folders:
        sweeps.refuse_unknown(name)
    if any(folder.is_claimed() for folder in folders):
        raise InputError(f"`{name}` is running. Stop it first, with `mnist-exp stop`.")
    runs = sum(len(list(folder.path.glob("runs/*.json"))) for folder in folders)
    if not is_sure(f"Delete `{name}`, with its {runs:,} runs and its model, here and in MLflow?"):
        return False
    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(folder.claim(name))
        uids = [folder.uid(_known_uid(folder)) for folder in folders]
        for target in _targets(sweeps, folders):
            with target.helper(READER) as helper:
                helper.call(jobs.delete, name, uids)
        for folder in folders:
            sweeps.store.remove(folder)
    shutil.rmtree(sweeps.store.trainings_path(name), ignore_errors=True)
    return True


def _known_uid(folder: SweepFolder) -> str | None:
    sweep = loading.load_sweep(folder)
    return sweep.uid if sweep else None


def _targets(sweeps: Sweeps, folders: list[SweepFolder]) -> list[Target]:
    """The one that was named, which may have a login; where it last logged; the store's own."""
    store = sweeps.store.path
    targets = {folder.links().uri: Target(store, folder.links().uri) for folder in folders}
    targets |= {"": Target(store), sweeps.target.address: sweeps.target}
    found = [each for each in targets.values() if each.address or each.database.exists()]
    return sorted(found, key=lambda target: not target.address)
