"""What a sweep file says, once it has been checked."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from mnist_exp import machine
from mnist_exp.spec import ranges
from mnist_exp.spec.document import Node, dump
from mnist_exp.spec.params import PARAMS, Config
from mnist_exp.spec.space import Space

NAMED_DATA = ("mnist", "fashion-mnist", "kmnist")
ARRAYS = "<arrays>"  # stands in a file for data that was passed from Python
METRICS = ("val_accuracy", "val_balanced_accuracy", "val_roc_auc")
# Weights, gradients, two optimizer slots and the best weights, and copies of those in transit.
BYTES_PER_WEIGHT = 4 * 12


@dataclass(frozen=True)
class DataSpec:
    train: str = "mnist"  # a named set, or an absolute path
    test: str | None = None
    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    decimal: str | None = None
    validation: float = 0.1  # a share below 1, else a count
    split_seed: int = 0

    def plain(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value not in (None, ())}


@dataclass(frozen=True)
class Confirm:
    top: int = 3
    seeds: int = 2  # 0: the best trial itself is the model


@dataclass(frozen=True)
class Spec:
    name: str
    data: DataSpec
    space: Space
    trials: int
    seed: int
    sampler: str
    pruner: str
    min_epochs: float
    metric: str | None  # None: the data decides
    confirm: Confirm
    start_from: tuple[Config, ...]
    timeout: float | None
    expect: Mapping[str, str]
    root: Node = field(repr=False)

    def node(self, *path: str) -> Node:
        """Where the file sets a key, or the nearest place above it: for late error messages."""
        node = self.root
        for key in path:
            node = node.value.get(key, node) if isinstance(node.value, dict) else node
        return node

    def as_yaml(self) -> str:
        """The file as it was understood, with options applied."""
        content = {
            "name": self.name,
            "data": self.data.plain(),
            "trials": self.trials,
            "seed": self.seed,
            "sampler": self.sampler,
            "pruner": self.pruner,
            "min_epochs": self.min_epochs or None,
            "metric": self.metric,
            "confirm": asdict(self.confirm) if self.confirm.seeds else False,
            "start_from": [dict(start) for start in self.start_from] or None,
            "params": {name: ranges.plain(form) for name, form in self.space.forms.items()},
        }
        return dump({key: value for key, value in content.items() if value is not None})

    def check_memory(self, inputs: int, classes: int, examples: int) -> None:
        batch = min(
            max(self.space.values("batch_size") or [PARAMS["batch_size"].default]), examples
        )
        available = machine.memory_bytes()
        for sizes in self.space.values("hidden_sizes"):
            weights = count_weights(inputs, sizes, classes)
            needed = weights * BYTES_PER_WEIGHT + 16 * batch * sum(sizes)
            if needed > available:
                raise self.node("params", "hidden_sizes").error(
                    f"{list(sizes)} has {weights:,} weights and needs about {needed / 2**30:,.0f} "
                    f"GB of memory to train; this machine has {available / 2**30:,.0f} GB. "
                    "Use narrower or fewer layers."
                )


def count_weights(inputs: int, hidden: tuple[int, ...], classes: int) -> int:
    return sum((a + 1) * b for a, b in pairwise((inputs, *hidden, classes)))
