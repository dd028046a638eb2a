"""A request to train: the checked file, with the options of the call."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mnist_exp.spec import loader
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import ARRAYS, Spec
from mnist_exp.trainers.catalogue import DENSE, PARAMS


@dataclass(frozen=True)
class Request:
    spec: Spec
    arrays: Any = None
    trainer: str = DENSE
    store: str | os.PathLike[str] | None = None
    tracking_uri: str | None = None
    workers: int | None = None
    scheduler: Any = None  # a Dask scheduler's address, or a client
    made: float = field(default_factory=time.monotonic)  # `timeout` counts from here

    @classmethod
    def of(
        cls, source: loader.Source, data: Any, overrides: Mapping[str, Node], **options: Any
    ) -> "Request":
        is_path = data is None or isinstance(data, str | os.PathLike)
        named = data if is_path else ARRAYS
        spec = loader.load(source, PARAMS[DENSE], data=named, overrides=overrides)
        return cls(spec, None if is_path else data, **options)
