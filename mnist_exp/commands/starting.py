"""The sweep that suits some data: written to a file by `init`, or run with no file at all."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mnist_exp.data.prepare import Prepared, prepare
from mnist_exp.errors import InputError, UnknownLabel
from mnist_exp.portable.predictor import Inputs
from mnist_exp.spec import document, loader, template, wandb
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import CODE_KEYS, DENSE, NAMED_DATA, OBJECTIVE, DataSpec
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.tasks.classification import Classification
from mnist_exp.trainers.catalogue import PARAMS
from mnist_exp.trainers.dense import sizing, suggesting

SMALL = 2000  # examples: below this, a tenth is too few to rank trials on


@dataclass(frozen=True)
class Suggestion:
    params: dict[str, str]  # each as YAML
    trials: int
    metric: str | None = None
    data: dict[str, Any] = field(default_factory=dict)  # settings to add

    def as_yaml(self) -> str:
        lines = [f"trials: {self.trials}", f"metric: {self.metric or ''}", f"data: {self.data}"]
        return "\n".join([*lines, "params:", *(f"  {k}: {v}" for k, v in self.params.items())])


def suggest(source: DataSpec, prepared: Prepared) -> Suggestion:
    data = prepared.dataset
    is_open = source.validation is None and prepared.settings.validation is not None
    settings = {"validation": 0.25} if is_open and len(data.splits.train) < SMALL else {}
    # On a table's few rows, the other metrics are mostly noise.
    metric = None if data.inputs.image else data.task.smooth.name
    return Suggestion(*suggesting.suggested(sizing.Shape.of(data)), metric, settings)


def convert(path: Path, source: Path, data: str | None, settings: Mapping[str, Node]) -> list[str]:
    """From a W&B sweep file. Returns what could not be carried over."""
    _check_is_new(path)
    own = {key: settings[key].text() for key in CODE_KEYS.values() if key in settings}
    trainer = next((name for name, key in CODE_KEYS.items() if key in own), DENSE)
    keys: dict[str, Any] = dict(own)
    metrics = None if trainer == OBJECTIVE else [metric.name for metric in Classification.metrics]
    if data and metrics:
        found = loader.load({}, PARAMS, data=data, overrides=settings).data
        keys["data"] = _data_keys(found, path)
        metrics = [metric.name for metric in prepare(found).dataset.task.metrics]
    conversion = wandb.Conversion(document.read(source), PARAMS[trainer], trainer != DENSE, metrics)
    left = [f"# Not carried over: {' '.join(each.split())}\n" for each in conversion.left]
    with path.open("x", encoding="utf-8") as file:
        file.write("".join(left) + document.dump(keys | conversion.file))
    return conversion.left


def _check_is_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and was left as it is. Give another file name.")


def _data_keys(source: DataSpec, path: Path) -> dict[str, Any]:
    """With paths from the sweep file's folder."""
    keys = source.plain()
    for key in ("train", *(["test"] if source.test_path else [])):
        if keys[key] not in NAMED_DATA:
            relative = os.path.relpath(keys[key], path.resolve().parent)
            keys[key] = f"./{relative}" if relative.lower() in NAMED_DATA else relative
    return keys


def write(
    path: Path, data: str | None, settings: Mapping[str, Node], note: Callable[[str], None]
) -> None:
    _check_is_new(path)
    source = loader.load({}, PARAMS, data=data or "mnist", overrides=settings).data
    keys, hint = _data_keys(source, path), ""
    try:
        prepared = prepare(source)
    except UnknownLabel as error:
        note(str(error))
        suggestion = Suggestion(*suggesting.suggested(suggesting.ANY_TABLE))
        inputs = Inputs(task="classification", classes=[])
        hint = f"label: NAME    <- fill this in. Candidates: {error.candidates}"
    else:
        for line in prepared.notes:
            note(line)
        suggestion, inputs = suggest(source, prepared), prepared.dataset.inputs
        keys |= {"label": inputs.label, "task": inputs.task} if inputs.label else {}
    params = [param for param in PARAMS[DENSE].values() if param.task in (None, inputs.task)]
    metrics = [metric.name for metric in task_of(inputs).metrics]
    head = template.head(
        keys | suggestion.data, hint, suggestion.trials, metrics, suggestion.metric
    )
    with path.open("x", encoding="utf-8") as file:
        file.write(head + template.params_section(params, suggestion.params))
