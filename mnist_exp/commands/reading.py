"""`list`, `status` and `export`: from the store where it has the sweep, else from MLflow."""

import os
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from mnist_exp.commands import exporting
from mnist_exp.errors import Error, InputError, suggest
from mnist_exp.exports import configs, folder
from mnist_exp.store import loading
from mnist_exp.store.folders import RESULT, Store, SweepFolder
from mnist_exp.store.history import REMEDY, History
from mnist_exp.store.summary import Summary, summarise
from mnist_exp.tracking import jobs
from mnist_exp.tracking.target import Target

READER = "mnist_exp.tracking.remote"


@dataclass(frozen=True)
class Exported:
    history: History
    summary: Summary
    config: str  # best.yaml
    files: list[Path]


class Sweeps:
    """Those in a store, and on its tracking server."""

    def __init__(self, store: str | os.PathLike[str] | None, tracking_uri: str | None) -> None:
        self.store = Store(store)
        self.target = Target.parse(tracking_uri, self.store.path)

    def local(self) -> tuple[list[Summary], list[str]]:
        """The sweeps and `train` runs that can be read, and what is wrong with the others."""
        summaries, problems = [], []
        for each in (*self.store.sweep_folders(), *self.store.training_folders()):
            try:
                summaries.append(summarise(History.read(each), each.links()))
            except (Error, OSError) as error:
                problems.append(str(error))
        return sorted(summaries, key=lambda summary: summary.started), problems

    def remote(self, name: str | None = None) -> list[Summary]:
        if not self.target.address:
            return []
        with self.target.helper(READER) as helper:
            return helper.call(jobs.read_summaries, name)

    def status(self, name: str) -> Summary:
        own = self.store.sweep_folder(name)
        if own.exists():
            return summarise(History.read(own), own.links())
        return self._only(name, self.remote(unicodedata.normalize("NFC", name)))

    def export(self, name: str, output: Path | None, note: Callable[[str], None]) -> Exported:
        if output:
            folder.check(output)
        with self._record(name) as (source, published):
            history = History.read(source)
            if history.result is None and (history.sweep.state == "complete" or source.has(RESULT)):
                raise Error(f"{source.path / RESULT} is damaged or missing. {REMEDY}")
            for damage in history.damage:
                note(f"{damage}. {REMEDY}")
            config = configs.best(history)
            files = exporting.gather(source, history, note) if output else {}
            # While a sweep runs, a server's record is older than its summary.
            is_current = published and published.state == history.sweep.state == "complete"
            summary = published if published and is_current else summarise(history, source.links())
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
            self.refuse_unknown(name)
        with self.target.helper(READER) as helper, tempfile.TemporaryDirectory() as scratch:
            found = helper.call(jobs.read_summaries, unicodedata.normalize("NFC", name))
            summary = self._only(name, found)
            helper.call(jobs.download_record, summary, Path(scratch))
            yield SweepFolder(Path(scratch)), summary

    def _only(self, name: str, found: list[Summary]) -> Summary:
        if not found:
            self.refuse_unknown(name)
        return found[0]

    def refuse_unknown(self, name: str) -> NoReturn:
        names = [sweep.name for sweep, _ in loading.stored_sweeps(self.store)]
        where = f"{self.store.path}" + (f" or at {self.target}" if self.target.address else "")
        remedy = suggest(name, names) if names else "Check --store and --tracking-uri."
        raise InputError(f"No sweep `{name}` in {where}. {remedy}")
