"""What `sweep` and `train` share: start everything, leave the record true however it ends."""

import getpass
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from msgspec.structs import replace

from mnist_exp import machine
from mnist_exp.commands import continuing
from mnist_exp.commands.concluding import Conclusion, ModelConclusion
from mnist_exp.commands.request import Request
from mnist_exp.commands.setup import Setup, set_up
from mnist_exp.errors import Error, InputError, TrackingError, WorkerLost
from mnist_exp.files import write_atomically
from mnist_exp.progress import Progress
from mnist_exp.search.coordinator import Strategy, coordinate
from mnist_exp.search.deadline import Deadline
from mnist_exp.search.runner import Runner
from mnist_exp.store import loading
from mnist_exp.store.folders import SPLITS, Store, SweepFolder
from mnist_exp.store.recorder import Recorder
from mnist_exp.store.records import DataFacts, Sweep
from mnist_exp.store.summary import Summary, summarise
from mnist_exp.tracking.publisher import Publisher
from mnist_exp.tracking.target import Target, runs_link
from mnist_exp.trainers.catalogue import environment
from mnist_exp.workers.local import LocalWorkers
from mnist_exp.workers.protocol import Workers, result_of

Kind = Literal["sweep", "train"]
WARM_UP_SECONDS = 4  # before the trials are trained and logged
DEADLINE_WARM_UP_SECONDS = 15


@dataclass
class Session:
    setup: Setup
    record: Recorder
    runner: Runner
    publisher: Publisher
    progress: Progress
    end: float | None  # of `timeout`, on the monotonic clock

    def deadline(self) -> Deadline | None:
        return Deadline(self.end, self.runner, self.publisher.seconds_behind) if self.end else None

    def run(self, strategy: Strategy, test: bool = True) -> bool:
        """Train, and publish the winner. Returns whether there is one."""
        conclusion: Conclusion
        if self.setup.data:
            conclusion = ModelConclusion(self.setup, self.runner, test, self.progress.note)
        else:
            conclusion = Conclusion(self.runner, self.progress.note)
        with closing(conclusion):
            # Its imports would slow the first trials, and must be done by the last.
            self.record.listeners.append(
                lambda run: conclusion.warm_up() if self._is_late() else None
            )
            winner = coordinate(strategy, self.runner)
            if winner:
                conclusion.warm_up()
                conclusion.publish(winner)
            else:
                conclusion.report_failure()
        return winner is not None

    def _is_late(self) -> bool:
        done, trials = self.progress.done, self.setup.spec.trials or math.inf
        if not self.runner.seconds_trained:
            return False
        if self.end and self.end - time.monotonic() < DEADLINE_WARM_UP_SECONDS:
            return True
        if done + len(self.runner.active) >= trials:
            return True
        left = (self.progress.seconds_left() or math.inf) + self.publisher.seconds_behind()
        return done > trials / 2 and left < WARM_UP_SECONDS  # the first trials' pace says little

    def summary(self) -> Summary:
        return summarise(self.record, self.publisher.links)

    def tracking_error(self) -> TrackingError | None:
        if self.publisher.failure is None:
            return None
        again = " The same command sends the rest." if self.record.sweep.kind == "sweep" else ""
        return TrackingError(
            f"{self.publisher.failure} The results are safe in {self.record.folder.path}.{again}"
        )


def earlier_sweep(folder: SweepFolder) -> tuple[Sweep, SweepFolder] | None:
    """The stored sweep, if it has runs that bind this call to what it began with."""
    sweep = loading.load_sweep(folder)
    return (sweep, folder) if sweep and folder.has_runs() else None


@contextmanager
def open_session(request: Request, kind: Kind, progress: Progress) -> Iterator[Session]:
    store = Store(request.store)
    target = Target.parse(request.tracking_uri, store.path)
    name = request.spec.name
    folder = store.sweep_folder(name) if kind == "sweep" else store.new_training_folder(name)
    progress.note(f"{'Sweep' if kind == 'sweep' else 'Training'} `{name}` logs to {target}")
    with ExitStack() as stack:
        # Both import their libraries while the data is read.
        workers = stack.enter_context(closing(start_workers(request, progress.note)))
        publisher = stack.enter_context(closing(Publisher(target, progress.note)))
        with progress.waiting("Still loading" if request.spec.code else "Still reading the data"):
            setup = set_up(
                request, request.repeats or earlier_sweep(folder), partial(in_worker, workers)
            )
        for note in (*setup.notes, *(f"Warning: {each}" for each in setup.warnings)):
            progress.note(note)
        if setup.most_workers and request.workers is None:
            workers.use_at_most(setup.most_workers)
        workers.share(setup.trainer)

        sweep = _describe(kind, setup, workers)
        if request.repeats:
            continuing.check_repeat(request.repeats[0], sweep)
        stack.enter_context(folder.claim(name))
        stored = loading.load(folder)
        sweep = replace(sweep, uid=folder.uid(stored.sweep.uid if stored.sweep else None))
        record = continuing.take_up(
            folder, stored, sweep, setup.spec, progress.note, request.accept_code_change
        )
        publisher.connect(record, stored.runs)
        if target.is_server:
            link = runs_link(target.address, publisher.links.experiment_id, ranked=kind == "sweep")
            progress.note(f"Watch it at {link}")

        store.create()
        if setup.data:
            write_atomically(folder.path / SPLITS, setup.data.splits.to_bytes())
        continuing.write_back(record, stored)
        publisher.follow(record)
        folder.note_owner()
        if request.scheduler is not None:  # a late decision idles a cluster; late logging does not
            publisher.lower_priority()
        end = setup.spec.timeout and request.made + setup.spec.timeout
        stack.enter_context(closing(progress)).follow(record, end)
        runner = Runner(record, setup.trainer, workers, setup.spec.trial_timeout)
        try:
            yield Session(setup, record, runner, publisher, progress, end)
            workers.close()
            publisher.finish()
        except BaseException as error:
            workers.close()
            _record_stop(record, error)
            publisher.finish(in_a_hurry=not isinstance(error, Error))
            raise


def start_workers(request: Request, note: Callable[[str], None]) -> Workers:
    if request.scheduler is not None:
        try:
            from mnist_exp.workers.cluster import ClusterWorkers
        except ModuleNotFoundError:
            raise InputError(
                "--scheduler needs Dask, the extra `mnist-exp[dask]`. In a checkout, run: "
                'pip install ".[dask]"'
            ) from None
        return ClusterWorkers(request.scheduler, environment(request.spec.trainer), note)
    if request.workers is not None and not 1 <= request.workers <= 1024:
        raise InputError(f"--workers must be from 1 to 1,024, found {request.workers}.")
    count = request.workers or machine.usable_cores()
    return LocalWorkers(count, environment(request.spec.trainer))


def in_worker(workers: Workers, job: Callable[..., Any], *args: Any) -> Any:
    try:
        return result_of(workers, lambda: workers.submit(job, *args))
    except WorkerLost:
        raise InputError(
            "Your code ends its process as it loads. Run its file to see why."
        ) from None


def _describe(kind: Kind, setup: Setup, workers: Workers) -> Sweep:
    spec, data, facts = setup.spec, setup.data, None
    if data:
        sizes = {name: len(rows) for name, rows in data.splits.parts().items()}
        facts = DataFacts(spec.data.plain(), data.digest, sizes, data.inputs)
    origin = {"user": "", "git_commit": machine.git_commit(), **machine.versions()}
    with suppress(KeyError, OSError):  # a container's user may have no name
        origin["user"] = getpass.getuser()
    return Sweep(
        kind=kind,
        name=spec.name,
        uid="",  # the folder gives it, once it is claimed
        started=time.time(),
        file=spec.as_yaml(),
        trainer=spec.trainer,
        trials=spec.trials,
        metric=str(spec.metric),
        goal=setup.goal,
        swept=spec.space.swept,
        defaults=dict(spec.space.defaults),
        data=facts,
        code=spec.code and replace(spec.code, pickled=b""),
        basis=continuing.basis(facts, str(spec.metric)),
        origin=origin | workers.platform(),
        warnings=setup.warnings,
    )


def _record_stop(record: Recorder, error: BaseException) -> None:
    """Should the disk be full, the free lock still tells onlookers that the sweep has stopped."""
    if record.sweep.state != "running":
        return
    on_disk = loading.load(record.folder)  # it may have stopped between disk and memory
    record.runs |= {key: run for key, run in on_disk.runs.items() if run.has_ended}
    record.result = on_disk.result
    is_interrupt = isinstance(error, KeyboardInterrupt)
    state, reason = ("interrupted", "") if is_interrupt else ("failed", str(error)[:500])
    for key, run in record.runs.items():
        if run.state == "running":
            record.runs[key] = run = replace(run, state="interrupted")
            with suppress(OSError):
                record.folder.save_run(run)
    record.sweep = replace(record.sweep, state=state, reason=reason)
    with suppress(OSError):
        record.update()
