"""The store on disk: one folder per sweep, one file per run."""

import hashlib
import os
import re
import unicodedata
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from mnist_exp.errors import Error, InputError
from mnist_exp.store.files import PARTIAL, sync_folder, write_atomically
from mnist_exp.store.records import Links, Run, Sweep

FORMAT = 1
DEFAULT_STORE = "mnist-exp-runs"
MODEL, REPORT = "model.keras", "report.html"
T = TypeVar("T")


class _Header(msgspec.Struct):
    format: int


def _read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise Error(f"{path} is damaged ({error}). Restore it from a backup.") from None


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / "sweep.json").exists()

    @contextmanager
    def claim(self, name: str) -> Iterator[str]:
        """Become the sweep's one writer, and yield its UUID. The lock dies with the process."""
        for folder in ("runs", "weights"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        sync_folder(self.path.parent)
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(timeout=1)  # `status` holds it for an instant
        except Timeout:
            raise InputError(
                f"Sweep `{name}` is already running in this store. "
                "Watch it with `mnist-exp status`, or start another with --name."
            ) from None
        try:
            for leftover in self.path.rglob(f"*{PARTIAL}"):
                leftover.unlink(missing_ok=True)
            # Written before MLflow hears of it, so that a kill cannot make us a stranger there.
            if not (self.path / "id").exists():
                write_atomically(self.path / "id", uuid.uuid4().hex.encode())
            yield (self.path / "id").read_text()
        finally:
            lock.release()

    def is_claimed(self) -> bool:
        try:
            with FileLock(self.path / "lock", timeout=0.1):
                return False
        except Timeout:
            return True

    def sweep(self) -> Sweep:
        return _read(self.path / "sweep.json", Sweep)

    def save_sweep(self, sweep: Sweep) -> None:
        write_atomically(self.path / "sweep.json", msgspec.json.encode(sweep))

    def runs(self) -> dict[str, Run]:
        paths = sorted((self.path / "runs").glob("*.json"))
        return {path.stem: _read(path, Run) for path in paths}

    def save_run(self, run: Run) -> None:
        write_atomically(self.path / "runs" / f"{run.key}.json", msgspec.json.encode(run))

    def links(self) -> Links:
        path = self.path / "mlflow.json"
        return _read(path, Links) if path.exists() else Links()

    def save_links(self, links: Links) -> None:
        write_atomically(self.path / "mlflow.json", msgspec.json.encode(links))

    def weights_path(self, key: str) -> Path:
        return self.path / "weights" / f"{key}.npz"

    def keep_weights(self, keys: Collection[str]) -> None:
        for path in (self.path / "weights").glob("*.npz"):
            if path.stem not in keys:
                path.unlink()


class Store:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """Opening writes nothing."""
        chosen = path or os.environ.get("MNIST_EXP_STORE") or DEFAULT_STORE
        self.path = Path(chosen).expanduser().resolve()
        self.header = self.path / "store.json"
        if self.path.is_file():
            raise InputError(f"The store {self.path} is a file. Give --store a folder.")
        if self.header.exists() and (found := _read(self.header, _Header).format) > FORMAT:
            raise InputError(
                f"The store {self.path} has format {found}, from a newer release; this one reads "
                f"format {FORMAT}. It was left untouched. Upgrade mnist-exp, or change --store."
            )

    def create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.header.exists():
            write_atomically(self.header, msgspec.json.encode(_Header(FORMAT)))

    def exclusively(self) -> AbstractContextManager[object]:
        """For changes to what all of the store's sweeps share."""
        return FileLock(self.path / "lock")

    def sweep_folder(self, name: str) -> SweepFolder:
        return SweepFolder(self.path / "sweeps" / _folder_name(name))

    def new_training_folder(self, name: str) -> SweepFolder:
        return SweepFolder(self.path / "trainings" / _folder_name(name) / uuid.uuid4().hex[:12])

    def sweep_folders(self) -> list[SweepFolder]:
        return [SweepFolder(path.parent) for path in self.path.glob("sweeps/*/sweep.json")]


def _folder_name(name: str) -> str:
    """Readable, safe on any file system, and different for names that differ at all."""
    name = unicodedata.normalize("NFC", name)
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "sweep"
    return f"{slug}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:10]}"
