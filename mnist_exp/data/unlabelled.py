"""New examples for a trained model, put through the preprocessing in its inputs.json."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data import arrays, idx, pictures, reframing, sources
from mnist_exp.data.reading import Examples
from mnist_exp.errors import InputError
from mnist_exp.portable.predictor import Inputs, NumberColumn, is_taken_as_it_is

if TYPE_CHECKING:
    from mnist_exp.portable.cells import Table


@dataclass(frozen=True)
class Batch:
    x: Array  # (examples, inputs)
    id_name: str | None = None
    ids: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)  # by row: why it has no prediction


def read(paths: list[Path], inputs: Inputs, force: bool = False) -> Batch:
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
    if all(path.is_dir() or path.suffix.lower() in pictures.SUFFIXES for path in paths):
        return _pictures(paths, inputs)
    path = paths[0]
    if len(paths) > 1:
        raise InputError("Only pictures can be given several at once. Give one file.")
    if sources.is_table(path):
        return _table(read_table(path, inputs), inputs, force)
    if path.suffix.lower() in (".npy", ".npz"):
        found = arrays.read_numpy(path)
        name = next((n for n in ("x", "x_test") if n in found), next(iter(found), ""))
        if not found or (len(found) > 1 and name not in ("x", "x_test")):
            raise InputError(f"{path}: name the array to label `x`; found {', '.join(found)}.")
        return Batch(_rows(found[name], inputs, path))
    if idx.NAME.fullmatch(path.name):
        images = idx.read_file(path)
        is_turned = inputs.transposed and idx.is_emnist(path.name)
        return Batch(_rows(idx.upright(images) if is_turned else images, inputs, path))
    raise InputError(
        f"{path}: give a table, a .npy, .npz or IDX file, pictures, or a folder of them."
    )


def read_table(path: Path, inputs: Inputs) -> "Table":
    from mnist_exp.data import table_files

    is_grouped = any(isinstance(c, NumberColumn) and c.is_grouped for c in inputs.columns or ())
    return table_files.read(path, as_text=is_grouped)


def of_examples(examples: Examples, inputs: Inputs, force: bool) -> Batch:
    if isinstance(examples.x, np.ndarray):
        return Batch(_rows(examples.x, inputs, examples.origin))
    return _table(examples.x, inputs, force)


def from_python(x: Any, inputs: Inputs, force: bool = False) -> Batch:
    """A pandas frame, or an array."""
    if not hasattr(x, "columns"):
        return Batch(_rows(np.asarray(x), inputs, "x"))
    from mnist_exp.portable.cells import Table

    return _table(Table.from_frame(x, "x"), inputs, force)


def _pictures(paths: list[Path], inputs: Inputs) -> Batch:
    files = {
        file: str(file.relative_to(path)) if path.is_dir() and len(paths) == 1 else str(file)
        for path in paths
        for file in (pictures.find(path) if path.is_dir() else [path])
    }
    if not files:
        raise InputError(f"{paths[0]}: holds no pictures ({', '.join(pictures.SUFFIXES)}).")
    if not inputs.image or not inputs.is_8bit:
        raise InputError(
            "This model did not learn from 8-bit images, so it cannot label picture files. "
            "Give it rows or arrays like its training data."
        )
    x, errors = np.zeros((len(files), inputs.size), np.uint8), {}
    for row, file in enumerate(files):
        try:
            x[row] = reframing.as_input(file, inputs)
        except InputError as error:
            errors[row] = str(error)
    if len(errors) == len(files):
        raise InputError(errors[0])
    return Batch(x, "file", [*files.values()], [*errors.values()], errors)


@sources.cell_errors()
def _table(table: "Table", inputs: Inputs, force: bool) -> Batch:
    from mnist_exp.portable import encoding, screening

    table.likely_decimal, notes = table.proven_decimal or inputs.decimal, []
    id_column = table.find(inputs.id or "id")
    columns = inputs.columns
    if columns and (table.has_header or not inputs.image):
        if not table.has_header and len(table.columns) == len(columns) != len(inputs.header):
            table = table.renamed([column.name for column in columns])
            id_column = None
        x = encoding.encode(table, columns)
        notes = screening.screen(table, inputs, force) if inputs.is_table else []
    else:  # the model knows places, not names
        labelled = table.find("label") if table.has_header else None
        cells = [each for each in table.columns if each is not id_column and each is not labelled]
        if inputs.image and not table.has_header and len(cells) == inputs.size + 1:
            is_last = columns and inputs.header[-1] == inputs.label
            cells = cells[:-1] if is_last else cells[1:]
        numbers = np.stack([table.numbers(each) for each in cells], 1)
        x = _rows(numbers, inputs, table.origin)
    if id_column is None:
        return Batch(x, notes=notes)
    return Batch(x, id_column.name, id_column.texts.to_numpy()[id_column.codes].tolist(), notes)


def _rows(array: Array, inputs: Inputs, path: object) -> Array:
    size, image = inputs.size, inputs.image
    if not image and not all(map(is_taken_as_it_is, inputs.columns or ())):
        raise InputError(
            f"{path}: this model learned from a table. Give it one with those columns."
        )
    if array.size == size and (array.ndim == 1 or array.shape[0] != 1):
        array = array[None]  # a single example
    x = arrays.numeric(array, str(path))
    shape = [n for n in x.shape[1:] if n != 1]
    if math.prod(shape) != size or (
        image and len(shape) > 1 and shape != [n for n in image if n != 1]
    ):
        wanted = f"{size:,} values" + (f", as in {image[0]} x {image[1]} images" if image else "")
        raise InputError(f"{path}: each example has shape {x.shape[1:]}; the model takes {wanted}.")
    low, high = inputs.range
    if image and x.any() and not (high - low) / 20 < x.max() - x.min() < (high - low) * 20:
        raise InputError(
            f"{path}: its values run from {x.min():g} to {x.max():g}, but the model learned from "
            f"{low:g} to {high:g}, and does its own scaling. Give it values on that scale."
        )
    return x.reshape(len(x), size)
