"""`init`: write a sweep file that suits the data."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from mnist_exp.data.prepare import prepare
from mnist_exp.errors import InputError, UnknownLabel
from mnist_exp.portable.predictor import Inputs
from mnist_exp.spec import loader, template
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import NAMED_DATA
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.trainers.catalogue import DENSE, PARAMS, trainer_type

SMALL = 2000  # examples: below this, a tenth is too few to rank trials on


def write(
    path: Path, data: str | None, settings: Mapping[str, Node], note: Callable[[str], None]
) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and was left as it is. Give another file name.")
    source = loader.load({}, PARAMS[DENSE], data=data or "mnist", overrides=settings).data
    keys, hint = source.plain(), ""
    for key in ("train", *(["test"] if source.test_path else [])):
        if keys[key] not in NAMED_DATA:
            relative = os.path.relpath(keys[key], path.resolve().parent)
            keys[key] = f"./{relative}" if relative.lower() in NAMED_DATA else relative
    try:
        prepared = prepare(source)
    except UnknownLabel as error:
        note(str(error))
        examples, inputs = SMALL, Inputs(task="classification", classes=[])
        hint = f"label: NAME    <- fill this in. Candidates: {error.candidates}"
    else:
        for line in prepared.notes:
            note(line)
        dataset = prepared.dataset
        examples, inputs = len(dataset.splits.training_rows(0)), dataset.inputs
        keys |= {"label": inputs.label, "task": inputs.task} if inputs.label else {}
        is_open = source.validation is None and prepared.settings.validation is not None
        if examples < SMALL and is_open:
            keys["validation"] = 0.25
    params = [param for param in PARAMS[DENSE].values() if param.task in (None, inputs.task)]
    suggested = trainer_type(DENSE).suggested_space(examples, inputs)
    task = task_of(inputs)
    # On a table's few rows, the other metrics are mostly noise.
    chosen = None if inputs.image or hint else task.smooth.name
    metrics = [metric.name for metric in task.metrics]
    with path.open("x", encoding="utf-8") as file:
        file.write(template.render(keys, params, suggested, metrics, chosen, hint))
