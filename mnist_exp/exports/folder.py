"""Write an export whole, and never over a file that is not an earlier export's."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from mnist_exp.errors import InputError
from mnist_exp.files import PARTIAL, sync_folder, write_atomically

MANIFEST = ".mnist-exp.json"
NAMES = (
    "best.yaml",
    "model.keras",
    "inputs.json",
    "report.html",
    "trials.csv",
    "study.db",
    "importance.csv",
    "test-predictions.csv",
)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def manifest(folder: Path) -> dict[str, list[str]]:
    """File name -> the contents that we gave it. While replacing, the old and the new."""
    path = folder / MANIFEST
    try:
        content = path.read_bytes() if path.exists() else b"{}"
        return msgspec.json.decode(content, type=dict[str, list[str]])
    except msgspec.DecodeError:
        raise InputError(f"{path} is damaged. Export again, to a new folder.") from None


def is_torn(folder: Path) -> bool:
    return "replacing" in manifest(folder)


def _is_export_name(name: str) -> bool:
    """One of the fixed files, or a file of the user's code that stays inside the folder."""
    is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
    return name in NAMES or (name.endswith(".py") and is_inside)


def check(folder: Path, names: Iterable[str] = NAMES) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give -o a folder.")
    ours = manifest(folder)
    for name, path in ((name, folder / name) for name in names):
        if path.is_dir() or (
            path.exists() and _digest(path.read_bytes()) not in ours.get(name, ())
        ):
            raise InputError(
                f"{path} is not from an earlier export, or was edited since; nothing was written. "
                "Move it away, or give -o another folder."
            )


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    folder = folder.resolve()
    if strays := [name for name in files if not _is_export_name(name)]:
        raise InputError(f"The sweep's record is damaged: it names the file {strays[0]}.")
    check(folder, files)
    exists = folder.exists()
    staging = (folder if exists else folder.parent) / f".{folder.name}{PARTIAL}"
    shutil.rmtree(staging, ignore_errors=True)  # left by a kill
    staging.mkdir(parents=True)
    try:
        new = {name: [_digest(content)] for name, content in files.items()}
        for name, content in {**files, MANIFEST: json.dumps(new).encode()}.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(staging / name, content)
        if exists:
            _replace_files(folder, staging, new)
        else:
            staging.rename(folder)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _replace_files(folder: Path, staging: Path, new: dict[str, list[str]]) -> None:
    """Other files live here, so ours move in one by one, under a mark that `predict` heeds."""
    old = manifest(folder)
    names = [name for name in {**old, **new} if _is_export_name(name)]
    both = {name: old.get(name, []) + new.get(name, []) for name in names}
    write_atomically(folder / MANIFEST, json.dumps(both | {"replacing": []}).encode())
    for name, path in ((name, folder / name) for name in names if name not in new):
        if path.is_file() and _digest(path.read_bytes()) in both[name]:
            path.unlink()  # it describes the earlier model
    for name in (*new, MANIFEST):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    sync_folder(folder)
