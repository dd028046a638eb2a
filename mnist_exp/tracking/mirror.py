"""Make MLflow match the record. Every step is safe to repeat, which covers outages and crashes."""

import os
import tempfile
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from msgspec.structs import replace

from mnist_exp.errors import InputError, TrackingError
from mnist_exp.store.history import Standing
from mnist_exp.store.records import Run, Sweep, run_key
from mnist_exp.tracking import bulk, embedded, entries, stories
from mnist_exp.tracking.client import open_client, pages
from mnist_exp.tracking.entries import (
    DESCRIPTION,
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
CHECK_BYTES = 2 * 2**20
TOO_LARGE = ("413 Client Error", "Broken pipe", "Connection reset")  # a proxy may hang up at once
LOST = "lost"  # the kind of a run whose file the store has lost


@dataclass
class Entry:
    """What MLflow holds of one run."""

    run_id: str
    artifact_uri: str
    status: str
    revision: Revision | None  # None: nothing is known to have been logged to it
    is_deleted: bool
    kind: str
    trial: int
    seed: int

    @classmethod
    def of(cls, run: Any) -> "Entry":
        tags = run.data.tags
        revision = Revision.from_tag(tags.get(REVISION))
        # A run that has ended is created with its revision, and its status then vouches for it.
        claims_an_end = revision and revision.state not in ("", "running")
        is_half_sent = claims_an_end and run.info.status == STATUS["running"]
        return cls(
            run_id=run.info.run_id,
            artifact_uri=run.info.artifact_uri,
            status=run.info.status,
            revision=None if is_half_sent else revision,
            is_deleted=run.info.lifecycle_stage != "active",
            kind=tags.get("kind", ""),
            trial=int(tags.get("trial", 0)),
            seed=int(run.data.params.get("seed", 0)),
        )


class Wanted(NamedTuple):
    """A run as MLflow should show it."""

    sweep: Sweep
    run: Run
    standing: Standing | None


class Mirror:
    def __init__(self, target: Target, sweep: Sweep) -> None:
        """Find or create the experiment, and learn which of the sweep's runs it has."""
        self.target = target
        self.client = open_client(target)
        self.experiment_id = self._own_experiment(sweep)
        self.entries: dict[str, Entry] = {}
        self.parent_id: str | None = None
        ours = f"tags.`{SWEEP_ID}` = '{sweep.uid}'"  # a UUID, never the user's text
        runs = pages(self.client.search_runs, [self.experiment_id], ours, ViewType.ALL)
        found = [(run.data.tags[UID], Entry.of(run)) for run in runs]
        # A lost reply can leave an empty twin behind; the one with content comes first.
        for uid, entry in sorted(found, key=lambda each: each[1].revision is None):
            kept = self.entries.setdefault(uid, entry)
            if kept.is_deleted and kept.revision is None and not entry.is_deleted:
                self.entries[uid] = entry
            elif kept.run_id != entry.run_id and not entry.is_deleted:
                self.client.delete_run(entry.run_id)

    def _own_experiment(self, sweep: Sweep) -> str:
        """On a server with logins, another user's experiment of that name may only be read."""
        if sweep.kind == "sweep" or not self.target.is_server:
            return self._experiment(sweep)
        try:
            number = self._experiment(sweep)
            self.client.set_experiment_tag(number, "mnist_exp.has_trainings", "true")
        except MlflowException as error:
            user = os.environ.get("MLFLOW_TRACKING_USERNAME")
            if not user or not any(
                sign in str(error) for sign in ("PERMISSION_DENIED", "code 403")
            ):
                raise
            return self._experiment(replace(sweep, name=f"{sweep.name} ({user})"))
        return number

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
        folder, name = f"{location}/mnist-exp", "write-check.txt"
        try:
            if self.target.is_server:  # as large as a small model, which a proxy may refuse
                self.upload(folder, {name: bytes(CHECK_BYTES)})
            self.upload(folder, {name: b"Artifacts can be written.\n"})
        except (MlflowException, OSError) as error:
            said = self.target.scrub(str(error))
            if any(sign in said for sign in TOO_LARGE):
                raise TrackingError(
                    f"MLflow at {self.target} cannot take a file of 2 MB, so no model could be "
                    "logged. Raise the body limit of the proxy in front of it: for nginx, "
                    "`client_max_body_size 0;`."
                ) from None
            raise TrackingError(
                f"MLflow at {self.target} cannot store artifacts. Check that its artifact "
                f"destination is writable, and not full. ({said[-200:]})"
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
            self._log_data(sweep, entry)
            self.parent_id = entry.run_id
        return entry

    def send_runs(self, sweep: Sweep, runs: list[Run], standings: Mapping[str, Standing]) -> int:
        """Returns how many of them, from the first, MLflow now has."""
        if sweep.kind == "sweep":
            self.parent(sweep)
        deadline = time.monotonic() + SENDING_SECONDS
        wanted = [Wanted(sweep, run, standings.get(run.key)) for run in runs]
        if not self.target.address and sweep.kind == "sweep":
            self._insert([each for each in wanted if each.run.uid not in self.entries], deadline)

        def send_in_time(each: Wanted) -> bool:
            if is_due := time.monotonic() < deadline or self._has(each):
                self._send_run(each)
            return is_due

        with ThreadPoolExecutor(SERVER_THREADS if self.target.is_server else 1) as threads:
            sent = list(threads.map(send_in_time, wanted))
        return sum(takewhile(bool, sent))

    def _content(self, wanted: Wanted, known: Revision | None) -> Content:
        return entries.content(*wanted, known, self.experiment_id, self.parent_id)

    def _has(self, wanted: Wanted) -> bool:
        entry = self.entries.get(wanted.run.uid)
        return bool(entry and (entry.is_deleted or entry.revision == Revision.of(*wanted)))

    def _insert(self, runs: list[Wanted], deadline: float) -> None:
        contents, inserted = {}, {}
        for wanted in takewhile(lambda _: time.monotonic() < deadline, runs):
            run_id, run = uuid.uuid4().hex, wanted.run
            uri = bulk.artifact_uri(self.location, run_id)
            contents[run_id] = content = self._content(wanted, None)
            _write(embedded.local_path(uri), content.files)
            inserted[run.uid] = Entry(
                run_id=run_id,
                artifact_uri=uri,
                status=content.status,
                revision=Revision.of(*wanted),
                is_deleted=False,
                kind=run.kind,
                trial=run.trial,
                seed=run.seed,
            )
        bulk.insert(self.target.database, self.experiment_id, self.location, contents)
        self.entries |= inserted

    @cached_property
    def location(self) -> str:
        return str(self.client.get_experiment(self.experiment_id).artifact_location)

    def _send_run(self, wanted: Wanted) -> None:
        sweep, run = wanted.sweep, wanted.run
        entry = self.entries.get(run.uid)
        if entry is None or not self._has(wanted):
            known = entry.revision if entry else None
            content = self._content(wanted, known)
            tags, first_tags = content.changing_tags, content.tags
            if entry is None and run.state != "running":  # a server is slow to add tags later
                tags, first_tags = {}, first_tags | tags
            if entry and DESCRIPTION in tags:
                shown = self.description(entry)
                tags[DESCRIPTION] = stories.in_place_of_ours(shown, tags[DESCRIPTION])
            entry = self._create(run.uid, content.name, content.start, first_tags)
            if content.files:
                self.upload(entry.artifact_uri, content.files)
            if not known and sweep.kind == "train":
                self._log_data(sweep, entry)
            self.log(entry, content.metrics, tags, content.params)
            entry.revision = Revision.of(*wanted)
        if not entry.is_deleted:
            self.set_status(entry, run.state, run.ended)

    def description(self, entry: Entry) -> str:
        return str(self.client.get_run(entry.run_id).data.tags.get(DESCRIPTION, ""))

    def _log_data(self, sweep: Sweep, entry: Entry) -> None:
        if sweep.data:
            self.client.log_inputs(entry.run_id, [entries.dataset(sweep.data)])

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
