"""What is known of a user's model outside the workers."""

from dataclasses import dataclass
from typing import Any

from mnist_exp.portable.own_code import Code
from mnist_exp.spec.params import Config
from mnist_exp.spec.sweep import Goal
from mnist_exp.tasks.protocol import Task


@dataclass(frozen=True)
class Blueprint:
    code: Code
    shape: tuple[int, ...]  # of one example
    task: Task


@dataclass(frozen=True)
class Findings:
    """From building one config, before any trial."""

    config: Config
    is_compiled: bool
    ends_linear: bool
    metrics: dict[str, Goal | None]  # those that it was compiled with
    products: int  # multiplications for one example
    gpus: int
    backend: str


class WatchedParams(dict[str, Any]):
    """Notes which params a builder looks at: configs that agree on those give the same model."""

    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__(params)
        self.read: set[str] = set()

    def __getattribute__(self, name: str) -> Any:
        if name not in ("read", "get", "__class__"):  # any other method may look at all of them
            self.read.update(dict.keys(self))
        return super().__getattribute__(name)

    def __iter__(self) -> Any:
        return iter(self.keys())

    def __or__(self, other: Any) -> Any:
        return self.copy() | other

    def __contains__(self, name: Any) -> bool:
        self.read.add(name)
        return dict.__contains__(self, name)

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return dict.__getitem__(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return dict.get(self, name, default)
