"""A request to train: the checked file, with the options of the call."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mnist_exp.errors import InputError
from mnist_exp.spec import document, loader
from mnist_exp.spec.code import FROM_PYTHON
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import ARRAYS, CODE_KEYS, DENSE, NAMED_DATA, Spec
from mnist_exp.store import loading
from mnist_exp.store.folders import Store, SweepFolder
from mnist_exp.store.records import Sweep
from mnist_exp.trainers.catalogue import PARAMS

DENSE_IN_KERAS = "mnist_exp.trainers.keras_model.mlp:build"
ONLY_ON_THE_CPU = ("numeric_embedding", "category_embedding", "input_scale", "bias_init")


@dataclass(frozen=True)
class Request:
    spec: Spec
    arrays: Any = None
    # The call's options, if it names data and no file: the sweep is then sized to the data.
    without_file: Mapping[str, Node] | None = None
    store: str | os.PathLike[str] | None = None
    tracking_uri: str | None = None
    workers: int | None = None
    scheduler: Any = None  # a Dask scheduler's address, or a client
    accept_code_change: bool = False
    repeats: tuple[Sweep, SweepFolder] | None = None  # the sweep whose trial this trains again
    made: float = field(default_factory=time.monotonic)  # `timeout` counts from here

    @classmethod
    def of(
        cls,
        source: loader.Source | None,
        data: Any,
        overrides: Mapping[str, Node],
        model: Any = None,
        objective: Any = None,
        **options: Any,
    ) -> "Request":
        if isinstance(source, str) and not loader.is_file(source):
            stored = loading.load_sweep(Store(options.get("store")).sweep_folder(source))
            if stored and source.lower().replace("_", "-") not in NAMED_DATA:
                source = document.parse(stored.file, f"the stored sweep `{source}`")
        if source is not None and loader.is_data(source):
            if data is not None:
                raise InputError(f"{source} is data, and so is --data. Give one of them.")
            source, data = None, source
        functions = {"model": model, "objective": objective}
        if isinstance(source, Mapping):
            functions = {key: given or source.get(key) for key, given in functions.items()}
        overrides, function = dict(overrides), None
        for key, given in functions.items():
            if isinstance(given, str):
                overrides[key] = Node(given, "the call", key)
            elif given is not None:
                from mnist_exp.spec.functions import as_code

                overrides[key], function = Node(FROM_PYTHON, "the call", key), as_code(given, key)
        has_code = any(key in overrides for key in CODE_KEYS.values())
        if source is None and data is None and not has_code:
            raise InputError("Give a sweep file, or data.")
        is_path = data is None or isinstance(data, str | os.PathLike)
        named = data if is_path else ARRAYS
        if source is None and data is not None:
            stem = Path(Path(named).resolve().name.removesuffix(".gz")).stem if is_path else "sweep"
            overrides = {"name": Node(stem or "sweep", "the data's name"), **overrides}
            options["without_file"] = None if has_code else overrides
        file = {} if source is None else source
        spec = loader.load(file, PARAMS, data=named, overrides=overrides, function=function)
        if spec.trainer == DENSE and spec.device == "gpu":
            _check_for_gpu(spec, has_file=source is not None)
            overrides["model"] = Node(DENSE_IN_KERAS, "`device`", "model")
            spec = loader.load(file, PARAMS, data=named, overrides=overrides)
        return cls(spec, None if is_path else data, **options)

    def with_file(self, text: str) -> Spec:
        """The sweep that this text describes, on the call's data and with its options."""
        assert self.without_file is not None
        file = document.to_python(document.parse(text, "the suggested sweep"))
        file.pop("timeout", None)
        if self.spec.timeout:  # then that sets the length, unless the call has trials too
            file.pop("trials", None)
        if "model" in file or "objective" in file:
            raise InputError(
                f"`{self.spec.name}` is a sweep of your own code. Choose another --name."
            )
        # The call names the data. A stored sweep keeps its other settings by itself.
        file["data"] = {} if "train" in file["data"] else file["data"]
        return loader.load(file, PARAMS, data=self.spec.data.train, overrides=self.without_file)


def _check_for_gpu(spec: Spec, has_file: bool) -> None:
    if not has_file:
        raise spec.node("device").error(
            "a sweep that is sized to the data trains small networks, which are faster on the CPU. "
            "For a large one on a GPU, write a sweep file."
        )
    for name in ONLY_ON_THE_CPU:
        if set(spec.space.values(name)) - {spec.space.params[name].default}:
            raise spec.node("params", name).error(
                "is for the CPU only. Remove it, or `device: gpu`."
            )
