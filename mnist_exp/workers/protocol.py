"""What the search needs of its workers."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from mnist_exp.trainers.protocol import Leg, State, Trainer
from mnist_exp.trainers.reports import LegReport

T = TypeVar("T")
Handle = Any  # of a run's state, which may stay on a remote worker


class Workers(Protocol):
    keeps_order: bool  # whether results are taken in a fixed order, or as they arrive

    def count(self) -> int: ...

    def platform(self) -> dict[str, str]: ...

    def share(self, trainer: Trainer) -> None: ...

    def submit(self, job: Callable[..., T], *args: Any) -> Future[T]:
        """Run `job(trainer, *args)`."""

    def submit_leg(self, leg: Leg, state: Handle) -> Future[tuple[LegReport, Handle]]: ...

    def fetch(self, state: Handle) -> State: ...

    def check(self) -> None:
        """Raise if waiting any longer is in vain."""

    def close(self) -> None: ...
