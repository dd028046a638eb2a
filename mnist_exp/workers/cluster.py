"""Workers on a Dask cluster. A trial's state stays there; only curve points come back."""

import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

import msgspec
from distributed import Client, KilledWorker, get_worker

from mnist_exp import machine
from mnist_exp.errors import Error, InputError, WorkerLost
from mnist_exp.trainers.protocol import Environment, Leg, State, Trainer
from mnist_exp.trainers.reports import LegReport
from mnist_exp.workers.local import LocalWorkers

T = TypeVar("T")
CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 10
NO_WORKER_SECONDS = 120
MORE_MEMORY = "raise its --memory-limit"
GO_ON = "What has finished is safe, and the same command goes on."


class ClusterWorkers:
    # Waiting for one slow or dying machine would leave all the others idle.
    keeps_order = False

    def __init__(
        self, scheduler: "str | Client", environment: Environment, note: Callable[[str], None]
    ) -> None:
        self.environment = environment
        self.note = note
        self._states: dict[str, str] = {}  # of each worker, when last seen
        self.is_own_client = isinstance(scheduler, str)
        client: Any = _connect(scheduler) if isinstance(scheduler, str) else scheduler
        self.client = client
        self.address = self.client.scheduler.address
        self._version = version("mnist-exp")
        self._topic = self._key("reports")
        self._lock = threading.Lock()
        self._pending: dict[str, tuple[Any, Future[Any]]] = {}  # Dask's future, and ours
        self._data: Any = None
        self._threads: list[str] = []  # each one's worker
        self._counted = self._had_workers = time.monotonic()
        try:
            self._platform = self._inspect()
            self.client.subscribe_topic(self._topic, self._on_report)
            self.share(None)
        except BaseException:
            self.close()
            raise

    def _inspect(self) -> dict[str, str]:
        try:
            self.client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError:
            self.check()  # it names those that have paused
            raise Error(
                f"The Dask scheduler at {self.address} has no workers that run. "
                f"Start some with `dask worker {self.address}`."
            ) from None
        # A library function, so that it unpickles even where this package is missing.
        for worker, found in self.client.run(version, "mnist-exp", on_error="return").items():
            if found != self._version:
                raise _wrong_version(
                    worker, found if isinstance(found, str) else None, self._version
                )
        self.check()
        return dict(next(iter(self.client.run(machine.training_platform).values())))

    def count(self) -> int:
        if time.monotonic() - self._counted > 1:
            self.check()
        return max(1, len(self._threads))

    def use_at_most(self, count: int) -> None:
        """A cluster's size is its owner's choice."""

    def platform(self) -> dict[str, str]:
        return self._platform

    def share(self, trainer: Trainer | None) -> None:
        """Workers fetch it once, as they first need it. Being a task's result, it outlives them."""
        hosted = _Hosted(trainer, self.environment, self._version)
        with _without_size_warning():
            self._data = self.client.submit(_identity, _Sealed(hosted), key=self._key("data"))

    def submit(self, job: Callable[..., T], *args: Any) -> Future[T]:
        self.check()
        with _without_size_warning():
            call = _Sealed((job, *args))
            return self._watch(self.client.submit(_run, self._data, call, key=self._key("job")))

    def submit_leg(self, leg: Leg, state: Any) -> Future[tuple[LegReport, Any]]:
        """The task's result is the state. If a worker is lost with it, Dask repeats its legs.

        The report comes as an event: a task to fetch it would wait behind the worker's next leg.
        """
        key = self._key("leg")
        future: Future[tuple[LegReport, Any]] = Future()
        try:
            with self._lock:  # the report may arrive before `submit` returns
                call = _run_leg, self._data, _Sealed((leg, self._topic, key)), state
                task = self.client.submit(*call, key=key, **self._place(leg))
                self._pending[key] = task, future
        except Exception:
            self.check()  # names the cause, if it is the scheduler
            raise

        def on_done(task: Any) -> None:
            if task.status != "finished":
                self._settle(key, task.result)

        task.add_done_callback(on_done)
        return future

    def fetch(self, state: Any) -> State:
        future = self._watch(state)
        while True:
            with suppress(TimeoutError):
                return future.result(1)
            self.check()

    def check(self) -> None:
        self._counted = time.monotonic()
        try:
            if self.client.status != "running":
                raise ConnectionError
            identity = self.client.scheduler.identity
            workers = self.client.sync(identity, n_workers=-1, callback_timeout=30)["workers"]
        except (OSError, AttributeError, CancelledError):
            raise self._lost() from None
        states = {address: workers[address]["status"] for address in sorted(workers)}
        self._tell_changes(states)
        running = [address for address, state in states.items() if state == "running"]
        self._threads = [each for each in running for _ in range(workers[each]["nthreads"])]
        if self._threads:
            self._had_workers = self._counted
        elif self._counted - self._had_workers > NO_WORKER_SECONDS:
            what = "only paused workers" if states else "no workers"
            raise Error(f"The Dask cluster has had {what} for two minutes. {GO_ON}")

    def _tell_changes(self, states: dict[str, str]) -> None:
        for address in self._states.keys() - states.keys():
            self.note(f"The Dask worker {address} left or died. If that repeats, {MORE_MEMORY}.")
        for address, state in states.items():
            if state == "paused" != self._states.get(address):
                self.note(
                    f"The Dask worker {address} has paused for lack of memory: {MORE_MEMORY}."
                )
        self._states = states

    def close(self) -> None:
        """Cancel our tasks and let go of our data; others' work is not touched."""
        with self._lock:
            tasks = [*(task for task, _ in self._pending.values()), *filter(None, [self._data])]
            self._pending, self._data = {}, None
        if self.client.status == "running" and tasks:
            with suppress(OSError):
                self.client.unsubscribe_topic(self._topic)
                self.client.cancel(tasks)  # and all that depends on them
        if self.is_own_client:
            with suppress(TimeoutError):  # it is still trying to reach a lost scheduler
                self.client.close(timeout=CONNECT_SECONDS)

    def _key(self, kind: str) -> str:
        return f"mnist_exp_{kind}-{uuid.uuid4().hex}"

    def _place(self, leg: Leg) -> dict[str, Any]:
        """A run that lives in its worker goes on there. Elsewhere it would start over."""
        if not (self.environment.holds_runs and self._threads):
            return {}
        worker = self._threads[leg.slot % len(self._threads)]
        return {"workers": [worker], "allow_other_workers": True}

    def _watch(self, task: Any) -> Future[Any]:
        key = self._key("result")
        future: Future[Any] = Future()
        with self._lock:
            self._pending[key] = task, future
        task.add_done_callback(lambda task: self._settle(key, task.result))
        return future

    def _on_report(self, event: tuple[float, tuple[str, bytes]]) -> None:
        key, content = event[1]
        with self._lock:
            task, _ = self._pending.get(key, (None, None))
        self._settle(key, lambda: (msgspec.msgpack.decode(content, type=LegReport), task))

    def _settle(self, key: str, result: Callable[[], Any]) -> None:
        with self._lock:
            _, future = self._pending.pop(key, (None, None))
        if future is None:  # a leg that Dask repeated, or the sweep has stopped
            return
        try:
            future.set_result(result())
        except KilledWorker:
            future.set_exception(WorkerLost("its worker died"))
        except CancelledError:
            future.set_exception(self._lost())
        except Exception as error:
            future.set_exception(error)

    def _lost(self) -> Error:
        return Error(f"The Dask scheduler at {self.address} was lost. {GO_ON}")


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise Error(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, "
            "or check the address."
        ) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: {error}. Write tcp://host:8786.") from None


def _wrong_version(worker: str, found: str | None, wanted: str) -> Error:
    has = f"mnist-exp {found}" if found else "no mnist-exp"
    return Error(f"The Dask worker {worker} has {has}. Install version {wanted} there.")


def _without_size_warning() -> Any:
    """Dask would rather we scattered large values, but those are lost with their worker."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


class _Sealed:
    """Keeps Dask from taking arguments apart in search of other tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _identity(sealed: _Sealed) -> Any:
    return sealed.content


class _Hosted:
    """The trainer, with processes of its own on each Dask worker, which end as Dask drops it.

    So the worker's own environment, libraries and GPUs stay as they were for its other tasks.
    """

    def __init__(self, trainer: Trainer | None, environment: Environment, wanted: str) -> None:
        self._arguments = trainer, environment, wanted
        self._lock = threading.Lock()
        self._workers: LocalWorkers | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Hosted, self._arguments

    def workers(self) -> LocalWorkers:
        trainer, environment, wanted = self._arguments
        with self._lock:
            if self._workers is None:
                if (found := version("mnist-exp")) != wanted:  # a worker that joined late
                    raise _wrong_version(get_worker().address, found, wanted)
                self._workers = LocalWorkers(get_worker().state.nthreads, environment)
                self._workers.share(trainer)
                weakref.finalize(self, self._workers.close)
            return self._workers


def _run(hosted: _Hosted, call: _Sealed) -> Any:
    return hosted.workers().call(*call.content)


def _run_leg(hosted: _Hosted, sealed: _Sealed, state: State) -> State:
    leg, topic, key = sealed.content
    report, state = hosted.workers().run_leg(leg, state)
    get_worker().log_event(topic, (key, msgspec.msgpack.encode(report)))
    return state
