"""Workers that are processes on this machine."""

from concurrent.futures import Future

from mnist_exp import machine
from mnist_exp.processes.pool import Pool
from mnist_exp.trainers.protocol import Environment, Leg, State, Trainer
from mnist_exp.trainers.reports import LegReport


class LocalWorkers(Pool):
    keeps_order = True

    def __init__(self, size: int, environment: Environment) -> None:
        super().__init__(size, environment.preload, environment.variables, environment.hidden)

    def count(self) -> int:
        return self.size

    def platform(self) -> dict[str, str]:
        return machine.training_platform()

    def share(self, trainer: Trainer) -> None:
        self.shared = trainer

    def submit_leg(self, leg: Leg, state: State) -> Future[tuple[LegReport, State]]:
        return self.submit(type(self.shared).run_leg, leg, state)

    def fetch(self, state: State) -> State:
        return state

    def check(self) -> None:
        """A dead process fails its own job, so there is nothing to watch."""
