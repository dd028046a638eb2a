"""The store on disk: one folder per sweep, one file per run."""

import hashlib
import os
import re
import shutil
import unicodedata
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from mnist_exp import machine
from mnist_exp.errors import InputError
from mnist_exp.files import PARTIAL, sync_folder, write_atomically
from mnist_exp.store.records import FORMAT, Links, Result, Run, StoredFile, Sweep

DEFAULT_STORE = "mnist-exp-runs"
SWEEP, RESULT, SPLITS, LINKS = "sweep.json", "result.json", "splits.npz", "mlflow.json"
MODEL, REPORT, PREDICTIONS = "model.keras", "report.html", "test-predictions.csv"
OWNER, MEETINGS = "owner.json", "meetings"
UUID = re.compile(r"[0-9a-f]{32}")


class _Header(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def exists(self) -> bool:
        return self.has(SWEEP) or self.has(RESULT) or self.has_runs()

    def has_runs(self) -> bool:
        return any(self.path.glob("runs/*.json"))

    def read(self, name: str | Path) -> bytes:
        """A missing file reads as empty: to every reader that is one more kind of damage."""
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return b""

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        """Become the sweep's one writer. The lock dies with the process."""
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
            yield
        finally:
            lock.release()

    def is_claimed(self) -> bool:
        try:
            with FileLock(self.path / "lock", timeout=0.1):
                return False
        except Timeout:
            return True

    def note_owner(self) -> None:
        """Once the sweep has started well. It tells `stop` whom to signal."""
        write_atomically(self.path / OWNER, msgspec.json.encode(machine.this_process()))

    def owner(self) -> machine.ProcessId | None:
        try:
            return msgspec.json.decode(self.read(OWNER), type=machine.ProcessId)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    def note_meeting(self, weights_hash: str) -> None:
        """Of another trial with the test set. A file each, since a running sweep has the lock."""
        (self.path / MEETINGS).mkdir(exist_ok=True)
        (self.path / MEETINGS / weights_hash).touch()

    def meetings(self) -> list[str]:
        return sorted(path.name for path in self.path.glob(f"{MEETINGS}/*"))

    def uid(self, known: str | None) -> str:
        """Written before MLflow hears of it, so that a kill cannot make us a stranger there."""
        written = self.read("id").decode(errors="replace")
        uid = known or (written if UUID.fullmatch(written) else uuid.uuid4().hex)
        if uid != written:
            write_atomically(self.path / "id", uid.encode())
        return uid

    def save_sweep(self, sweep: Sweep) -> None:
        write_atomically(self.path / SWEEP, msgspec.json.encode(sweep))

    def run_path(self, key: str) -> Path:
        return self.path / "runs" / f"{key}.json"

    def save_run(self, run: Run) -> None:
        write_atomically(self.run_path(run.key), msgspec.json.encode(run))

    def save_result(self, result: Result) -> None:
        write_atomically(self.path / RESULT, msgspec.json.encode(result))

    def publish(self, result: Result, files: Mapping[str, bytes], earlier: Result | None) -> Result:
        """The files go to a new folder, and one write of result.json then makes them the result."""
        folder = self.path / "results" / uuid.uuid4().hex[:12]
        folder.mkdir(parents=True)
        stored = {}
        for name, content in files.items():
            write_atomically(folder / name, content)
            path = str((folder / name).relative_to(self.path))
            stored[name] = StoredFile(path, hashlib.sha256(content).hexdigest())
        sync_folder(folder.parent)
        result = replace(result, files=stored)
        self.save_result(result)
        for other in set(folder.parent.iterdir()) - {folder}:
            shutil.rmtree(other, ignore_errors=True)
        stale = [file.path for file in earlier.files.values()] if earlier else []
        for path in (*stale, REPORT):  # the last is of a call that had no winner
            (self.path / path).unlink(missing_ok=True)
        return result

    def result_file(self, result: Result, name: str) -> bytes | None:
        """None unless it is just as it was written."""
        stored = result.files.get(name)
        content = self.read(stored.path) if stored else b""
        return content if stored and hashlib.sha256(content).hexdigest() == stored.sha256 else None

    def links(self) -> Links:
        try:
            return msgspec.json.decode(self.read(LINKS), type=Links)
        except (msgspec.DecodeError, UnicodeDecodeError):  # the next logging writes them again
            return Links()

    def save_links(self, links: Links) -> None:
        write_atomically(self.path / LINKS, msgspec.json.encode(links))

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
        if (found := self._format()) > FORMAT:
            raise InputError(
                f"The store {self.path} has format {found}, from a newer release; this one reads "
                f"format {FORMAT}. It was left untouched. Upgrade mnist-exp, or change --store."
            )

    def _format(self) -> int:
        try:
            return msgspec.json.decode(self.header.read_bytes(), type=_Header).format
        except (msgspec.DecodeError, UnicodeDecodeError, FileNotFoundError):
            return 0  # each sweep names its format too

    def create(self) -> None:
        """Before any write: from here on, earlier releases leave the store alone."""
        self.path.mkdir(parents=True, exist_ok=True)
        if self._format() != FORMAT:
            write_atomically(self.header, msgspec.json.encode(_Header(FORMAT)))

    def exclusively(self) -> AbstractContextManager[object]:
        """For changes to what all of the store's sweeps share."""
        return FileLock(self.path / "lock")

    def sweep_folder(self, name: str) -> SweepFolder:
        return SweepFolder(self.path / "sweeps" / _folder_name(name))

    def trainings_path(self, name: str) -> Path:
        return self.path / "trainings" / _folder_name(name)

    def new_training_folder(self, name: str) -> SweepFolder:
        return SweepFolder(self.trainings_path(name) / uuid.uuid4().hex[:12])

    def sweep_folders(self) -> list[SweepFolder]:
        return self._existing("sweeps/*/")

    def training_folders(self, name: str | None = None) -> list[SweepFolder]:
        return self._existing(f"trainings/{_folder_name(name) if name else '*'}/*/")

    def remove(self, folder: SweepFolder) -> None:
        """It is moved away first, so that a kill leaves no half of it to be taken for damage."""
        doomed = self.path / "deleted"
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(folder.path.rename(doomed))

    def _existing(self, pattern: str) -> list[SweepFolder]:
        folders = map(SweepFolder, sorted(self.path.glob(pattern)))
        return [folder for folder in folders if folder.exists()]


def _folder_name(name: str) -> str:
    """Readable, safe on any file system, and different for names that differ at all."""
    name = unicodedata.normalize("NFC", name)
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "sweep"
    return f"{slug}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:10]}"
