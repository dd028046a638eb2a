"""Read a sweep's folder. What is damaged is named, and all the rest is given."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mnist_exp import migration
from mnist_exp.errors import InputError
from mnist_exp.store.folders import RESULT, SWEEP, Store, SweepFolder
from mnist_exp.store.records import FORMAT, Result, Run, Sweep, run_key

T = TypeVar("T")
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError)
# An earlier format's file is migrated before its fields are checked.
MALFORMED = (*UNREADABLE, LookupError, TypeError, ValueError, AttributeError)


@dataclass
class Contents:
    sweep: Sweep | None = None
    runs: dict[str, Run] = field(default_factory=dict)
    result: Result | None = None
    damaged: list[Path] = field(default_factory=list)  # missing or unreadable
    lost_trials: list[int] = field(default_factory=list)
    is_migrated: bool = False  # in memory only: reading never writes

    def damage(self) -> list[str]:
        return [f"{path} is {'damaged' if path.exists() else 'missing'}" for path in self.damaged]


def load(folder: SweepFolder) -> Contents:
    contents = Contents()
    old = _load_sweep(folder, contents)
    for path in sorted((folder.path / "runs").glob("*.json")):
        if run := _load_run(path, old):
            contents.runs[run.key] = run
        else:
            contents.damaged.append(path)
    if (folder.path / RESULT).exists():
        contents.result = _decode(folder.path / RESULT, Result)
    elif old and old["winner"]:
        contents.result = _migrated_result(folder, old, contents)
    if contents.result and contents.result.tested:
        tested = list(dict.fromkeys([*contents.result.tested, *folder.meetings()]))
        contents.result = msgspec.structs.replace(contents.result, tested=tested)
    was_due = contents.sweep and contents.sweep.state == "complete"
    if contents.result is None and (was_due or (folder.path / RESULT).exists()):
        contents.damaged.append(folder.path / RESULT)
    _find_missing_runs(folder, contents)
    if contents.sweep is None and (contents.runs or contents.damaged or folder.has(SWEEP)):
        contents.damaged.insert(0, folder.path / SWEEP)
    return contents


def load_sweep(folder: SweepFolder) -> Sweep | None:
    """sweep.json alone."""
    contents = Contents()
    _load_sweep(folder, contents)
    return contents.sweep


def stored_sweeps(store: Store) -> Iterator[tuple[Sweep, SweepFolder]]:
    """Those that can be read."""
    for folder in store.sweep_folders():
        with suppress(InputError):
            if sweep := load_sweep(folder):
                yield sweep, folder


def _decode(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (*UNREADABLE, FileNotFoundError):
        return None


def _load_sweep(folder: SweepFolder, contents: Contents) -> dict[str, Any] | None:
    """Returns sweep.json as it is, if that is of an earlier format."""
    plain = _decode(folder.path / SWEEP, dict[str, Any])
    if plain is None:
        return None
    if isinstance(found := plain.get("format"), int) and found > FORMAT:
        raise InputError(
            f"{folder.path} has format {found}, from a newer release; this one reads up to "
            f"format {FORMAT}. Upgrade mnist-exp."
        )
    is_old = migration.is_old(plain)
    try:
        current = migration.sweep(plain, folder.path) if is_old else plain
        contents.sweep = msgspec.convert(current, Sweep)
    except MALFORMED:
        return None
    contents.is_migrated = is_old
    return plain if is_old else None


def _load_run(path: Path, old_sweep: dict[str, Any] | None) -> Run | None:
    if old_sweep is None:
        return _decode(path, Run)
    try:
        run = migration.run(msgspec.json.decode(path.read_bytes()), old_sweep)
        return msgspec.convert(run, Run, str_keys=True)
    except MALFORMED:
        return None


def _migrated_result(folder: SweepFolder, old: dict[str, Any], contents: Contents) -> Result | None:
    assert contents.sweep is not None and contents.sweep.data is not None
    try:
        runs = [contents.runs[key] for key in old["winner"]["runs"]]
        inputs, plain_runs = msgspec.to_builtins([contents.sweep.data.inputs, runs], str_keys=True)
        result = migration.result(old, inputs, plain_runs, folder.path)
        return msgspec.convert(result, Result, str_keys=True)
    except MALFORMED:
        return None


def _find_missing_runs(folder: SweepFolder, contents: Contents) -> None:
    sweep = contents.sweep
    missing = []
    for run in contents.result.runs if contents.result else ():
        if run.key not in contents.runs:  # the result holds a copy
            contents.runs[run.key] = run
            missing.append(run.key)
    numbers = [run.trial + 1 for run in contents.runs.values()]
    kind = "train" if sweep and sweep.kind == "train" else "trial"
    for number in range(max([sweep.numbered if sweep else 0, *numbers])):
        if (key := run_key(kind, number, 0)) not in contents.runs:
            contents.lost_trials.append(number)
            missing.append(key)
    paths = (folder.run_path(key) for key in missing)
    contents.damaged += [path for path in paths if not path.exists()]
