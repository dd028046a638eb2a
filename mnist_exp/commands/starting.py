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
    for key in ("train", "test"):
        if key in keys and keys[key] not in NAMED_DATA:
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
        examples, inputs = len(prepared.dataset.splits.train), prepared.dataset.inputs
        keys |= {"label": inputs.label, "task": inputs.task} if inputs.label else {}
        if examples < SMALL and "data.validation" not in settings:
            keys["validation"] = 0.25
    params = [param for param in PARAMS[DENSE].values() if param.task in (None, inputs.task)]
    suggested = trainer_type(DENSE).suggested_space(examples, inputs)
    metrics = [metric.name for metric in task_of(inputs).metrics]
    with path.open("x", encoding="utf-8") as file:
        file.write(template.render(keys, params, suggested, metrics, hint))
