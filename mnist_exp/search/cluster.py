"""Workers on a Dask cluster. A trial's state stays there; only curve points come back."""

import os
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

from distributed import Client, KilledWorker, get_worker

from mnist_exp import machine
from mnist_exp.data.dataset import Array, Dataset
from mnist_exp.errors import Error, InputError, WorkerLost
from mnist_exp.training import jobs
from mnist_exp.training.jobs import Leg, LegReport, State

T = TypeVar("T")
CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 10
NO_WORKER_SECONDS = 120
GO_ON = "What has finished is safe, and the same command goes on."


class ClusterWorkers:
    # Waiting for one slow or dying machine would leave all the others idle.
    keeps_order = False

    def __init__(self, scheduler: "str | Client") -> None:
        self.is_own_client = isinstance(scheduler, str)
        client: Any = _connect(scheduler) if isinstance(scheduler, str) else scheduler
        self.client = client
        self.address = self.client.scheduler.address
        self._version = version("mnist-exp")
        self._prefix = f"mnist-exp-{uuid.uuid4().hex[:8]}"
        self._tasks: dict[Any, Future[Any]] = {}
        self._data: Any = None
        self._threads = 0
        self._counted = self._had_workers = time.monotonic()
        try:
            self._platform = self._inspect()
        except BaseException:
            self.close()
            raise

    def _inspect(self) -> dict[str, str]:
        try:
            self.client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise Error(
                f"The Dask scheduler at {self.address} has no workers. "
                f"Start some with `dask worker {self.address}`."
            ) from None
        # A library function, so that it unpickles even where this package is missing.
        for worker, found in self.client.run(version, "mnist-exp", on_error="return").items():
            if found != self._version:
                raise _wrong_version(
                    worker, found if isinstance(found, str) else None, self._version
                )
        self._threads = sum(self.client.nthreads().values())
        return dict(next(iter(self.client.run(machine.training_platform).values())))

    def count(self) -> int:
        if time.monotonic() - self._counted > 1:
            self.check()
        return max(1, self._threads)

    def platform(self) -> dict[str, str]:
        return self._platform

    def share(self, data: Dataset) -> None:
        """Workers fetch it once, as they first need it. Being a task's result, it outlives them."""
        with _without_size_warning():
            self._data = self.client.submit(_identity, _Sealed(data), key=self._key("data"))

    def submit(self, job: Callable[..., T], *args: Any) -> Future[T]:
        with _without_size_warning():
            return self._watch(self._task("job", job, _Sealed(args)), lambda result: result)

    def submit_leg(self, leg: Leg, state: Any) -> Future[tuple[LegReport, Any]]:
        """If a worker is lost with a state, Dask repeats the legs that led to it."""
        whole = self._task("leg", _run_leg, _Sealed((leg,)), state)
        report = self.client.submit(_report, whole, key=self._key("report"), priority=1)
        return self._watch(report, lambda result: (result, whole))

    def weights(self, state: Any) -> list[Array]:
        future = self._watch(state, lambda result: result)
        while True:
            with suppress(TimeoutError):
                return list(future.result(1)[1].weights)
            self.check()

    def check(self) -> None:
        self._counted = time.monotonic()
        try:
            if self.client.status != "running":
                raise ConnectionError
            threads = self.client.sync(self.client.scheduler.ncores, callback_timeout=30)
        except (OSError, AttributeError, CancelledError):
            raise Error(f"The Dask scheduler at {self.address} was lost. {GO_ON}") from None
        self._threads = sum(threads.values())
        if self._threads:
            self._had_workers = self._counted
        elif self._counted - self._had_workers > NO_WORKER_SECONDS:
            raise Error(f"The Dask cluster has had no workers for two minutes. {GO_ON}")

    def close(self) -> None:
        """Cancel our tasks and let go of our data; others' work is not touched."""
        tasks, self._tasks = [*self._tasks, *filter(None, [self._data])], {}
        self._data = None
        if self.client.status == "running" and tasks:
            with suppress(OSError):
                self.client.cancel(tasks)  # and all that depends on them
        if self.is_own_client:
            self.client.close(timeout=CONNECT_SECONDS)

    def _key(self, kind: str) -> str:
        return f"{kind}-{self._prefix}-{uuid.uuid4().hex}"

    def _task(self, kind: str, job: Callable[..., Any], sealed: "_Sealed", *held: Any) -> Any:
        try:
            return self.client.submit(
                _work, self._version, job, self._data, sealed, *held, key=self._key(kind)
            )
        except Exception:
            self.check()  # names the cause, if it is the scheduler
            raise

    def _watch(self, task: Any, finish: Callable[[Any], T]) -> Future[T]:
        future: Future[T] = Future()
        self._tasks[task] = future

        def settle(task: Any) -> None:
            try:
                future.set_result(finish(task.result()))
            except KilledWorker:
                future.set_exception(WorkerLost("its worker died"))
            except CancelledError:
                future.set_exception(
                    Error(f"The Dask scheduler at {self.address} was lost. {GO_ON}")
                )
            except Exception as error:
                future.set_exception(error)
            self._tasks.pop(task, None)

        task.add_done_callback(settle)
        return future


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


def _report(result: tuple[LegReport, State | None]) -> LegReport:
    return result[0]


def _run_leg(data: Dataset, leg: Leg, before: tuple[LegReport, State] | None) -> Any:
    return jobs.run_leg(data, leg, before[1] if before else None)


_starting = threading.Lock()


def _work(wanted: str, job: Callable[..., T], data: Dataset, sealed: _Sealed, *held: Any) -> T:
    with _starting:
        if "mnist_exp.training.leg" not in sys.modules:  # also on a worker that joined late
            if (found := version("mnist-exp")) != wanted:
                raise _wrong_version(get_worker().address, found, wanted)
            os.environ.update(jobs.WORKER_ENV)
            import mnist_exp.training.leg  # noqa: F401
    return job(data, *sealed.content, *held)
