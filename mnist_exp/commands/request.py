"""A request to train: the checked file with its options, and the data that it names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from mnist_exp.spec import loader
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import ARRAYS, Spec

if TYPE_CHECKING:
    from mnist_exp.data.prepare import Prepared

IMBALANCE = 3  # the largest class over the smallest, from which plain accuracy misleads


@dataclass(frozen=True)
class Request:
    spec: Spec
    arrays: Any = None
    store: str | os.PathLike[str] | None = None
    tracking_uri: str | None = None
    workers: int | None = None
    scheduler: Any = None  # a Dask scheduler's address, or a client

    @classmethod
    def of(
        cls, source: loader.Source, data: Any, overrides: Mapping[str, Node], **options: Any
    ) -> "Request":
        is_path = data is None or isinstance(data, str | os.PathLike)
        spec = loader.load(source, data=data if is_path else ARRAYS, overrides=overrides)
        return cls(spec, None if is_path else data, **options)

    def load_data(self) -> "tuple[Spec, Prepared]":
        """The data, and the spec with all that the data decides filled in."""
        from mnist_exp.data.prepare import prepare

        spec, prepared = self.spec, prepare(self.spec.data, self.arrays)
        data = prepared.dataset
        spec.check_memory(data.train.x.shape[1], data.classes, len(data.train.y))
        if {"unit", "root"} & set(spec.space.values("scaling")) and not data.is_8bit:
            raise spec.node("params", "scaling").error(
                "`unit` and `root` are for 8-bit images, and this data is not. Use `standard`."
            )
        counts = data.counts(data.train) + data.counts(data.validation)
        metric = spec.metric or "val_accuracy"
        if spec.metric is None and counts.max() > IMBALANCE * counts.min():
            metric = "val_balanced_accuracy"
            prepared.notes.append(
                f"The largest class is {counts.max() / counts.min():.1f} times the smallest, "
                "so trials are ranked by balanced accuracy. Set `metric` to choose another."
            )
        space = spec.space.with_defaults(
            scaling="unit" if data.is_8bit else "standard",
            class_weight="balanced" if metric == "val_balanced_accuracy" else "none",
        )
        return replace(spec, metric=metric, space=space), prepared
