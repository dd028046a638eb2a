"""Make MLflow match the record. Every step is safe to repeat, which covers outages and crashes."""

import tempfile
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from mnist_exp.errors import InputError, TrackingError
from mnist_exp.store.records import Run, Sweep, run_key
from mnist_exp.tracking import bulk, embedded, entries
from mnist_exp.tracking.client import open_client, pages
from mnist_exp.tracking.entries import (
    REVISION,
    STATUS,
    SWEEP_ID,
    UID,
    Content,
    Revision,
    milliseconds,
)
from mnist_exp.tracking.target import LEADERBOARD, Target

METRICS_PER_REQUEST = 800  # MLflow takes 1,000 entries in all
SENDING_SECONDS = 0.5  # then the caller gets a word in
SERVER_THREADS = 4
LOST = "lost"  # the kind of a run whose file the store has lost


@dataclass
class Entry:
    """What MLflow holds of one run."""

    run_id: str
    artifact_uri: str
    status: str
    revision: Revision | None  # None: nothing has been logged to it
    is_deleted: bool
    kind: str
    trial: int
    seed: int

    @classmethod
    def of(cls, run: Any) -> "Entry":
        tags = run.data.tags
        return cls(
            run_id=run.info.run_id,
            artifact_uri=run.info.artifact_uri,
            status=run.info.status,
            revision=Revision.from_tag(tags.get(REVISION)),
            is_deleted=run.info.lifecycle_stage != "active",
            kind=tags.get("kind", ""),
            trial=int(tags.get("trial", 0)),
            seed=int(run.data.params.get("seed", 0)),
        )


class Mirror:
    def __init__(self, target: Target, sweep: Sweep) -> None:
        """Find or create the experiment, and learn which of the sweep's runs it has."""
        self.target = target
        self.client = open_client(target)
        self.experiment_id = self._experiment(sweep)
        self.entries: dict[str, Entry] = {}
        self.parent_id: str | None = None
        ours = f"tags.`{SWEEP_ID}` = '{sweep.uid}'"  # a UUID, never the user's text
        found = pages(self.client.search_runs, [self.experiment_id], ours, ViewType.ALL)
        # A lost reply can leave an empty twin behind; the one with content comes first.
        for run in sorted(found, key=lambda run: REVISION not in run.data.tags):
            entry = Entry.of(run)
            kept = self.entries.setdefault(run.data.tags[UID], entry)
            if kept.is_deleted and kept.revision is None and not entry.is_deleted:
                self.entries[run.data.tags[UID]] = entry
            elif kept.run_id != entry.run_id and not entry.is_deleted:
                self.client.delete_run(entry.run_id)

    def _experiment(self, sweep: Sweep) -> str:
        owner = {SWEEP_ID: sweep.uid} if sweep.kind == "sweep" else {}
        experiment = self.client.get_experiment_by_name(sweep.name)
        if experiment is None:
            location = f"{embedded.artifact_root(self.target)}/{sweep.uid}"
            try:
                return self.client.create_experiment(
                    sweep.name, None if self.target.is_server else location, owner
                )
            except MlflowException:  # somebody may have been quicker
                if (experiment := self.client.get_experiment_by_name(sweep.name)) is None:
                    raise
        number, where = experiment.experiment_id, f"`{sweep.name}` in MLflow at {self.target}"
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"The experiment {where} was deleted, and MLflow keeps its name. Restore it with "
                f"`mlflow experiments restore -x {number}` (with MLFLOW_TRACKING_URI set to that "
                "address), or choose another --name."
            )
        if owner and experiment.tags.get(SWEEP_ID) != sweep.uid:
            runs = pages(self.client.search_runs, [number])
            if SWEEP_ID in experiment.tags or any(SWEEP_ID not in run.data.tags for run in runs):
                raise InputError(
                    f"The experiment {where} belongs to somebody else's sweep, or to one from "
                    "another store. Choose another --name, or continue it from its own --store."
                )
            self.client.set_experiment_tag(number, SWEEP_ID, sweep.uid)
        return str(number)

    def set_aside_lost_runs(self, sweep: Sweep, uids: Mapping[str, str]) -> None:
        """Of runs that only MLflow has, tell lost files from the work of a copy of the store."""
        known = {sweep.uid, *uids.values()}
        strays = [e for uid, e in self.entries.items() if uid not in known and e.kind != LOST]

        def was_ours(entry: Entry) -> bool:
            key = run_key(entry.kind, entry.trial, entry.seed)
            return entry.trial < sweep.numbered and key not in uids

        # A copy of the store has a database of its own, but may share a server.
        if self.target.address and not all(map(was_ours, strays)):
            raise InputError(
                f"MLflow at {self.target} has runs of `{sweep.name}` that this store lacks: a copy "
                "of the store went on without it. Continue from that copy, or use another --name."
            )
        for entry in (entry for entry in strays if not entry.is_deleted):
            self.log(entry, [], {"kind": LOST})
            if entry.status == STATUS["running"]:
                self.set_status(entry, "interrupted")

    def check_artifacts(self) -> None:
        """Before any training, so that everything to come can be logged."""
        location = self.location
        if self.target.is_server and location.startswith(("/", "file:")):
            raise TrackingError(
                f"MLflow at {self.target} keeps artifacts in a plain folder, so curves and models "
                "would stay on this machine. Start it with --artifacts-destination, and without "
                "--default-artifact-root; then use a new --name."
            )
        try:
            self.upload(
                f"{location}/mnist-exp", {"write-check.txt": b"Artifacts can be written.\n"}
            )
        except (MlflowException, OSError) as error:
            raise TrackingError(
                f"MLflow at {self.target} cannot store artifacts. Check that its artifact "
                f"destination is writable, and not full. ({self.target.scrub(str(error))[-200:]})"
            ) from None

    def _create(self, uid: str, name: str, start: int, tags: dict[str, str]) -> Entry:
        if uid not in self.entries:
            run = self.client.create_run(self.experiment_id, start, tags, name)
            self.entries[uid] = Entry.of(run)
        return self.entries[uid]

    def parent(self, sweep: Sweep) -> Entry:
        tags = {"kind": "sweep"} | entries.provenance(sweep, sweep.uid)
        entry = self._create(sweep.uid, f"sweep: {sweep.name}", milliseconds(sweep.started), tags)
        if self.parent_id is None:
            view = entries.leaderboard(sweep)
            tag = f"mlflow.sharedViewState.{LEADERBOARD}"
            self.client.set_experiment_tag(self.experiment_id, tag, view)
            if entry.is_deleted:  # the trials and a colleague's commands need it
                self.client.restore_run(entry.run_id)
            self.parent_id = entry.run_id
        return entry

    def send_runs(self, sweep: Sweep, runs: list[Run]) -> int:
        """Returns how many of them, from the first, MLflow now has."""
        if sweep.kind == "sweep":
            self.parent(sweep)
        deadline, done = time.monotonic() + SENDING_SECONDS, 0
        if not self.target.address:
            self._insert(sweep, [run for run in runs if run.uid not in self.entries], deadline)
        width = SERVER_THREADS if self.target.is_server else 1
        with ThreadPoolExecutor(width) as threads:
            while done < len(runs) and (
                time.monotonic() < deadline or self._has(sweep, runs[done])
            ):
                group = runs[done : done + width]
                done += len(list(threads.map(lambda run: self._send_run(sweep, run), group)))
        return done

    def _has(self, sweep: Sweep, run: Run) -> bool:
        entry = self.entries.get(run.uid)
        return bool(entry and (entry.is_deleted or entry.revision == Revision.of(sweep, run)))

    def _insert(self, sweep: Sweep, runs: list[Run], deadline: float) -> None:
        contents, inserted = {}, {}
        for run in takewhile(lambda _: time.monotonic() < deadline, runs):
            run_id, content = uuid.uuid4().hex, Content.of(sweep, run, self.parent_id, None)
            uri, revision = bulk.artifact_uri(self.location, run_id), Revision.of(sweep, run)
            _write(Path(url2pathname(urlparse(uri).path)), content.files)
            contents[run_id] = content
            inserted[run.uid] = Entry(
                run_id, uri, content.status, revision, False, run.kind, run.trial, run.seed
            )
        bulk.insert(self.target.database, self.experiment_id, self.location, contents)
        self.entries |= inserted

    @cached_property
    def location(self) -> str:
        return str(self.client.get_experiment(self.experiment_id).artifact_location)

    def _send_run(self, sweep: Sweep, run: Run) -> None:
        entry = self.entries.get(run.uid)
        if entry is None or not self._has(sweep, run):
            content = Content.of(sweep, run, self.parent_id, entry.revision if entry else None)
            entry = self._create(run.uid, content.name, content.start, content.tags)
            if content.files:
                self.upload(entry.artifact_uri, content.files)
            self.log(entry, content.metrics, content.changing_tags, content.params)
            entry.revision = Revision.of(sweep, run)
        if not entry.is_deleted:
            self.set_status(entry, run.state, run.ended)

    def log(
        self,
        entry: Entry,
        metrics: list[Metric],
        tags: Mapping[str, str],
        params: Mapping[str, str] | None = None,
    ) -> None:
        """The tags go last, so that a revision among them vouches for all before it."""
        while len(metrics) > METRICS_PER_REQUEST:
            self.client.log_batch(entry.run_id, metrics[:METRICS_PER_REQUEST])
            metrics = metrics[METRICS_PER_REQUEST:]
        self.client.log_batch(
            entry.run_id,
            metrics,
            [Param(*item) for item in (params or {}).items()],
            [RunTag(*item) for item in tags.items()],
        )

    def set_status(self, entry: Entry, state: str, ended: float | None = None) -> None:
        status = STATUS[state]
        if entry.status != status:
            if state == "running":
                self.client.update_run(entry.run_id, status)
            else:
                self.client.set_terminated(entry.run_id, status, milliseconds(ended or time.time()))
            entry.status = status

    def upload(self, artifact_uri: str, files: Mapping[str, bytes]) -> None:
        # The client's own method would first fetch the whole run, only to learn this URI.
        repository = get_artifact_repository(artifact_uri, tracking_uri=self.target.client_uri())
        with tempfile.TemporaryDirectory() as folder:
            _write(Path(folder), files)
            repository.log_artifacts(folder)


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
