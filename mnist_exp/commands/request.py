"""A request to train: the checked file, with the options of the call."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mnist_exp.errors import InputError
from mnist_exp.spec import document, loader
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import ARRAYS, Spec
from mnist_exp.trainers.catalogue import DENSE, PARAMS


@dataclass(frozen=True)
class Request:
    spec: Spec
    arrays: Any = None
    trainer: str = DENSE
    # The call's options, if it names data and no file: the sweep is then sized to the data.
    without_file: Mapping[str, Node] | None = None
    store: str | os.PathLike[str] | None = None
    tracking_uri: str | None = None
    workers: int | None = None
    scheduler: Any = None  # a Dask scheduler's address, or a client
    made: float = field(default_factory=time.monotonic)  # `timeout` counts from here

    @classmethod
    def of(
        cls, source: loader.Source | None, data: Any, overrides: Mapping[str, Node], **options: Any
    ) -> "Request":
        if source is not None and loader.is_data(source):
            if data is not None:
                raise InputError(f"{source} is data, and so is --data. Give one of them.")
            source, data = None, source
        if source is None and data is None:
            raise InputError("Give a sweep file, or data.")
        is_path = data is None or isinstance(data, str | os.PathLike)
        named = data if is_path else ARRAYS
        if source is None:
            stem = Path(Path(named).resolve().name.removesuffix(".gz")).stem if is_path else "sweep"
            overrides = {"name": Node(stem or "sweep", "the data's name"), **overrides}
            options["without_file"] = overrides
        file = {} if source is None else source
        spec = loader.load(file, PARAMS[DENSE], data=named, overrides=overrides)
        return cls(spec, None if is_path else data, **options)

    def with_file(self, text: str) -> Spec:
        """The sweep that this text describes, on the call's data and with its options."""
        assert self.without_file is not None
        file = document.to_python(document.parse(text, "the suggested sweep"))
        file.pop("timeout", None)
        if self.spec.timeout:  # then that sets the length, unless the call has trials too
            file.pop("trials", None)
        # The call names the data. A stored sweep keeps its other settings by itself.
        file["data"] = {} if "train" in file["data"] else file["data"]
        data = self.spec.data.train
        return loader.load(file, PARAMS[self.trainer], data=data, overrides=self.without_file)
