"""What the search needs of its workers."""

from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from mnist_exp.errors import WorkerLost
from mnist_exp.trainers.protocol import Leg, State, Trainer
from mnist_exp.trainers.reports import LegReport

T = TypeVar("T")
ATTEMPTS = 3
Handle = Any  # of a run's state, which may stay on a remote worker


class Workers(Protocol):
    keeps_order: bool  # whether results are taken in a fixed order, or as they arrive

    def count(self) -> int: ...

    def use_at_most(self, count: int) -> None:
        """Where their number is ours to choose."""

    def platform(self) -> dict[str, str]: ...

    def share(self, trainer: Trainer) -> None:
        """Until then, jobs get None in its place."""

    def submit(self, job: Callable[..., T], *args: Any) -> Future[T]:
        """Run `job(trainer, *args)`."""

    def submit_leg(self, leg: Leg, state: Handle) -> Future[tuple[LegReport, Handle]]: ...

    def fetch(self, state: Handle) -> State: ...

    def check(self) -> None:
        """Raise if waiting any longer is in vain."""

    def close(self) -> None: ...


def result_of(workers: Workers, submit: Callable[[], Future[T]]) -> T:
    """The job is sent again if its worker dies."""

    def wait(future: Future[T]) -> T:
        while not futures.wait([future], timeout=1).done:
            workers.check()
        return future.result()

    for _ in range(ATTEMPTS - 1):
        with suppress(WorkerLost):
            return wait(submit())
    return wait(submit())
