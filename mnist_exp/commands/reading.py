"""`list`, `status` and `export`: from the store where it has the sweep, else from MLflow."""

import os
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mnist_exp.errors import InputError, suggest
from mnist_exp.exports import bundle, configs, folder
from mnist_exp.store.folders import Store, SweepFolder
from mnist_exp.store.history import History, Summary
from mnist_exp.tracking import jobs
from mnist_exp.tracking.target import Target

READER = "mnist_exp.tracking.remote"


@dataclass(frozen=True)
class Exported:
    history: History
    summary: Summary
    config: str  # best.yaml
    files: list[Path]


class Library:
    def __init__(self, store: str | os.PathLike[str] | None, tracking_uri: str | None) -> None:
        self.store = Store(store)
        self.target = Target.parse(tracking_uri, self.store.path)

    def local(self) -> list[Summary]:
        summaries = (
            History.read(each).summary(each.links()) for each in self.store.sweep_folders()
        )
        return sorted(summaries, key=lambda summary: summary.started)

    def remote(self, name: str | None = None) -> list[Summary]:
        if not self.target.address:
            return []
        with self.target.helper(READER) as helper:
            return helper.call(jobs.read_summaries, name)

    def status(self, name: str) -> Summary:
        own = self.store.sweep_folder(name)
        if own.exists():
            return History.read(own).summary(own.links())
        return self._only(name, self.remote(unicodedata.normalize("NFC", name)))

    def export(self, name: str, output: Path | None) -> Exported:
        if output:
            folder.check(output)
        with self._record(name) as (source, published):
            history = History.read(source)
            config = configs.best(history)
            files = bundle.gather(source, history) if output else {}
            summary = published or history.summary(source.links())
        if output:
            folder.write(output, files)
        return Exported(history, summary, config, [output / name for name in files if output])

    @contextmanager
    def _record(self, name: str) -> Iterator[tuple[SweepFolder, Summary | None]]:
        own = self.store.sweep_folder(name)
        if own.exists():
            yield own, None
            return
        if not self.target.address:
            self._only(name, [])
        with self.target.helper(READER) as helper, tempfile.TemporaryDirectory() as scratch:
            found = helper.call(jobs.read_summaries, unicodedata.normalize("NFC", name))
            summary = self._only(name, found)
            helper.call(jobs.download_record, summary, Path(scratch))
            copy = SweepFolder(Path(scratch))
            # While the sweep runs, the record is older than the summary, and it is what we export.
            yield copy, summary if copy.sweep().winner else None

    def _only(self, name: str, found: list[Summary]) -> Summary:
        if found:
            return found[0]
        names = [each.sweep().name for each in self.store.sweep_folders()]
        where = f"{self.store.path}" + (f" or at {self.target}" if self.target.address else "")
        remedy = suggest(name, names) if names else "Check --store and --tracking-uri."
        raise InputError(f"No sweep `{name}` in {where}. {remedy}")
