"""What `sweep` and `train` share: start everything, leave the record true however it ends."""

import getpass
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from mnist_exp import machine
from mnist_exp.commands.request import Request
from mnist_exp.errors import Error, InputError, TrackingError
from mnist_exp.progress import Progress
from mnist_exp.report.jobs import analyse
from mnist_exp.search import verdict
from mnist_exp.search.runner import Runner
from mnist_exp.search.workers import LocalWorkers, Workers
from mnist_exp.spec.sweep import Spec
from mnist_exp.store.files import write_atomically
from mnist_exp.store.folders import MODEL, REPORT, Store, SweepFolder
from mnist_exp.store.history import History, Summary
from mnist_exp.store.ledger import Ledger
from mnist_exp.store.records import DataFacts, Sweep, Winner
from mnist_exp.tracking.publisher import Publisher
from mnist_exp.tracking.target import Target, runs_link
from mnist_exp.training import jobs

if TYPE_CHECKING:
    from mnist_exp.data.prepare import Prepared

Kind = Literal["sweep", "train"]


@dataclass
class Session:
    spec: Spec
    ledger: Ledger
    runner: Runner
    publisher: Publisher

    def conclude(self, winner: Winner | None, test: bool = True) -> None:
        """Write the model and the report, and only then name the winner."""
        ledger, runner = self.ledger, self.runner
        model = None
        if winner:
            model = runner.model(ledger.runs[winner.run])
            run = ledger.runs[winner.run]
            assert run.outcome is not None
            winner = verdict.assess(runner, winner) if test else winner
            arguments = run.config, model, run.outcome.temperature
            job = partial(runner.workers.submit, jobs.keras_file, *arguments)
            sent = job()
        final = History(replace(ledger.sweep, winner=winner), ledger.runs)
        # MLflow's helper has the plotting libraries loaded already.
        importance, report = self.publisher.helper.call(analyse, final, model)
        write_atomically(ledger.folder.path / REPORT, report)
        if winner:
            write_atomically(ledger.folder.path / MODEL, runner.insist(job, sent))
            ledger.update(winner=replace(winner, importance=importance), state="complete")

    def summary(self) -> Summary:
        return self.ledger.summary(self.publisher.links)

    def tracking_error(self) -> TrackingError | None:
        if self.publisher.failure is None:
            return None
        again = " The same command sends the rest." if self.ledger.sweep.kind == "sweep" else ""
        return TrackingError(
            f"{self.publisher.failure} The results are safe in {self.ledger.folder.path}.{again}"
        )


@contextmanager
def open_session(request: Request, kind: Kind, progress: Progress) -> Iterator[Session]:
    store = Store(request.store)
    target = Target.parse(request.tracking_uri, store.path)
    name = request.spec.name
    progress.note(f"{'Sweep' if kind == 'sweep' else 'Training'} `{name}` logs to {target}")
    with ExitStack() as stack:
        # Both import their libraries while the data is read.
        workers = stack.enter_context(closing(_start_workers(request)))
        publisher = stack.enter_context(closing(Publisher(target, progress.note)))
        spec, prepared = request.load_data()
        for note in prepared.notes:
            progress.note(note)
        workers.share(prepared.dataset)

        store.create()
        folder = store.sweep_folder(name) if kind == "sweep" else store.new_training_folder(name)
        sweep = _describe(kind, stack.enter_context(folder.claim(name)), spec, prepared, workers)
        ledger = Ledger(folder, sweep, folder.runs())
        if folder.exists():
            ledger.sweep = _continued(folder, ledger, spec, progress)
        publisher.admit(ledger.sweep, {run.uid for run in ledger.runs.values()})
        if target.is_server:
            link = runs_link(target.address, publisher.links.experiment_id, ranked=kind == "sweep")
            progress.note(f"Watch it at {link}")

        ledger.interrupt_runs()
        ledger.update()
        (folder.path / REPORT).unlink(missing_ok=True)
        publisher.follow(ledger)
        if request.scheduler is not None:  # a late decision idles a cluster; late logging does not
            publisher.helper.lower_priority()
        stack.enter_context(closing(progress)).follow(ledger, spec.timeout)
        try:
            yield Session(spec, ledger, Runner(ledger, prepared.dataset, workers), publisher)
            workers.close()
            publisher.finish()
        except BaseException as error:
            workers.close()
            _record_stop(ledger, error)
            publisher.finish(in_a_hurry=not isinstance(error, Error))
            raise


def _start_workers(request: Request) -> Workers:
    if request.scheduler is not None:
        try:
            from mnist_exp.search.cluster import ClusterWorkers
        except ModuleNotFoundError:
            raise InputError(
                "--scheduler needs Dask, the extra `mnist-exp[dask]`. In a checkout, run: "
                'pip install ".[dask]"'
            ) from None
        return ClusterWorkers(request.scheduler)
    if request.workers is not None and not 1 <= request.workers <= 1024:
        raise InputError(f"--workers must be from 1 to 1,024, found {request.workers}.")
    return LocalWorkers(request.workers or machine.usable_cores())


def _describe(kind: Kind, uid: str, spec: Spec, prepared: "Prepared", workers: Workers) -> Sweep:
    data = prepared.dataset
    sizes = len(data.train.y), len(data.validation.y), len(data.test.y)
    counts = data.counts(data.validation).tolist()
    origin = {"user": "", "git_commit": machine.git_commit(), **machine.versions()}
    with suppress(KeyError, OSError):  # a container's user may have no name
        origin["user"] = getpass.getuser()
    return Sweep(
        kind=kind,
        name=spec.name,
        uid=uid,
        started=time.time(),
        file=spec.as_yaml(),
        trials=spec.trials,
        metric=str(spec.metric),
        swept=spec.space.swept,
        defaults=dict(spec.space.data_defaults),
        data=DataFacts(spec.data.plain(), data.digest, sizes, counts, prepared.inputs),
        origin=origin | workers.platform(),
    )


def _continued(folder: SweepFolder, ledger: Ledger, spec: Spec, progress: Progress) -> Sweep:
    old, new = folder.sweep(), ledger.sweep
    trials = ledger.all_trials()
    if trials and (difference := _difference(old, new)):
        raise InputError(
            f"`{new.name}` cannot go on, because its scores would not compare: {difference}. "
            "Change it back, or start a new sweep with --name."
        )
    unfit = [run.trial for run in trials if spec.space.locate(run.config) is None]
    continued = History(replace(new, started=old.started, unfit=unfit), ledger.runs)
    fitting = sum(run.has_ended for run in continued.trials())
    left_out = f"; {len(unfit)} no longer fit, and do not count" if unfit else ""
    progress.note(f"Continuing: {fitting} finished trials fit the file{left_out}.")
    return continued.sweep


def _difference(old: Sweep, new: Sweep) -> str | None:
    if old.data.digest != new.data.digest:
        was, now = old.data.source, new.data.source
        changes = [
            f"`data.{key}` was {was.get(key, 'not set')} and is now {now.get(key, 'not set')}"
            for key in sorted(was.keys() | now.keys())
            if was.get(key) != now.get(key)
        ]
        hashes = f"hash {old.data.digest[:8]}, now {new.data.digest[:8]}"
        return (
            f"the data or its split changed ({'; '.join(changes) or f'its content had {hashes}'})"
        )
    if old.metric != new.metric:
        return f"the metric was {old.metric} and is now {new.metric}"
    return None


def _record_stop(ledger: Ledger, error: BaseException) -> None:
    """Should the disk be full, the free lock still tells onlookers that the sweep has stopped."""
    if ledger.sweep.state != "running":
        return
    for key, run in ledger.folder.runs().items():
        if run.has_ended and not ledger.runs[key].has_ended:  # stopped between disk and memory
            ledger.runs[key] = run
    is_interrupt = isinstance(error, KeyboardInterrupt)
    state, reason = ("interrupted", "") if is_interrupt else ("failed", str(error)[:500])
    for key, run in ledger.runs.items():
        if run.state == "running":
            ledger.runs[key] = run = replace(run, state="interrupted")
            with suppress(OSError):
                ledger.folder.save_run(run)
    ledger.sweep = replace(ledger.sweep, state=state, reason=reason)
    with suppress(OSError):
        ledger.update()
