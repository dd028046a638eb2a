"""`init`: write a sweep file that suits the data."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from mnist_exp.data.prepare import prepare
from mnist_exp.errors import InputError, UnknownLabel
from mnist_exp.spec import loader, template
from mnist_exp.spec.document import Node
from mnist_exp.spec.sweep import NAMED_DATA

SMALL = 2000  # examples: below this, a tenth is too few to rank trials on


def write(
    path: Path, data: str | None, settings: Mapping[str, Node], note: Callable[[str], None]
) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and was left as it is. Give another file name.")
    source = loader.load({}, data=data or "mnist", overrides=settings).data
    keys, hint = source.plain(), ""
    for key in ("train", "test"):
        if key in keys and keys[key] not in NAMED_DATA:
            relative = os.path.relpath(keys[key], path.resolve().parent)
            keys[key] = f"./{relative}" if relative.lower() in NAMED_DATA else relative
    try:
        prepared = prepare(source)
    except UnknownLabel as error:
        note(str(error))
        params = template.suggested(SMALL, is_image=False)
        hint = f"label: NAME    <- fill this in. Candidates: {error.candidates}"
    else:
        for line in prepared.notes:
            note(line)
        examples, inputs = len(prepared.dataset.train.y), prepared.inputs
        params = template.suggested(examples, is_image=bool(inputs["image"]))
        keys |= {"label": inputs["label"]} if inputs["label"] else {}
        if examples < SMALL and "data.validation" not in settings:
            keys["validation"] = 0.25
    with path.open("x", encoding="utf-8") as file:
        file.write(template.render(keys, params, hint))
