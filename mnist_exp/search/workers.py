"""Where legs run: the interface, and the local processes behind it."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from mnist_exp import machine
from mnist_exp.data.dataset import Array, Dataset
from mnist_exp.processes.pool import Pool
from mnist_exp.training.jobs import WORKER_ENV, Leg, LegReport, run_leg

T = TypeVar("T")
# TensorFlow and Keras import these if they find them, which doubles the wait.
UNUSED_BY_TRAINING = ("scipy", "sklearn", "pandas", "matplotlib", "jax", "tensorboard")


class Workers(Protocol):
    """A trial's state is opaque here, so that it can stay on a remote worker."""

    keeps_order: bool  # whether results are taken in a fixed order, or as they arrive

    def count(self) -> int: ...

    def platform(self) -> dict[str, str]: ...

    def share(self, data: Dataset) -> None: ...

    def submit(self, job: Callable[..., T], *args: Any) -> Future[T]: ...

    def submit_leg(self, leg: Leg, state: Any) -> Future[tuple[LegReport, Any]]: ...

    def weights(self, state: Any) -> list[Array]: ...

    def check(self) -> None:
        """Raise if waiting any longer is in vain."""

    def close(self) -> None: ...


class LocalWorkers(Pool):
    keeps_order = True

    def __init__(self, size: int) -> None:
        super().__init__(size, "mnist_exp.training.leg", WORKER_ENV, UNUSED_BY_TRAINING)

    def count(self) -> int:
        return self.size

    def platform(self) -> dict[str, str]:
        return machine.training_platform()

    def share(self, data: Any) -> None:
        self.shared = data

    def submit_leg(self, leg: Leg, state: Any) -> Future[tuple[LegReport, Any]]:
        return self.submit(run_leg, leg, state)

    def weights(self, state: Any) -> list[Array]:
        return list(state.weights)

    def check(self) -> None:
        """A dead process fails its own job, so there is nothing to watch."""
