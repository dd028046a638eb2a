"""Read, split and encode. Everything that is fitted is fitted on the training part alone."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from mnist_exp.arrays import Array, chunks
from mnist_exp.data import framing, labels, sources, splits
from mnist_exp.data.arrays import Arrays
from mnist_exp.data.dataset import Dataset
from mnist_exp.data.reading import Reading, check_size
from mnist_exp.data.splits import Splits
from mnist_exp.errors import InputError
from mnist_exp.portable.predictor import Column, DateColumn, Inputs, NumberColumn
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.tasks.catalogue import task_of

FRAMED_IMAGES = 300  # so many tell how all sit in their frame


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    settings: DataSpec  # with every choice that the data made
    notes: list[str]
    columns: dict[str, str]  # how each column of a table was read


@dataclass(frozen=True)
class Began:
    """What a stored sweep began with. It stands in for every choice that would be made anew."""

    inputs: Inputs
    splits: Splits | None


@sources.cell_errors()
def prepare(spec: DataSpec, given: Arrays | None = None, began: Began | None = None) -> Prepared:
    reading = sources.read(spec, given)
    if began and set(began.inputs.header) != set(reading.columns):
        began = None  # other data, and the caller will say so
    y, inputs = labels.read(reading, spec.task)
    spec = replace(
        spec,
        label=reading.label if given is None else spec.label,
        task=inputs.task,
        validation=spec.validation or splits.VALIDATION_SHARE,
        split_seed=spec.split_seed or 0,
    )
    if began and began.splits and len(began.splits.roles) == len(y):
        parts = began.splits
    else:
        count = len(reading.train.labels)
        strata = task_of(inputs).strata(y[:count])
        parts = splits.draw(strata, len(y) - count, spec, reading.train.origin)

    x, columns, image = _encode(reading, parts.train, began.inputs if began else None)
    flat = x.reshape(len(x), -1)
    lows, highs = _extremes(flat, parts.train)
    if (lows == highs).all():
        raise InputError(
            f"{reading.train.origin}: no input varies, so there is nothing to learn from."
        )
    is_8bit = x.dtype == np.uint8
    sample = parts.train[:: math.ceil(len(parts.train) / FRAMED_IMAGES)]
    inputs = structs.replace(
        inputs,
        label=reading.label,
        id=reading.id,
        header=list(reading.columns),
        decimal=reading.decimal,
        columns=columns,
        image=image,
        framing=framing.measure(x[sample]) if image and is_8bit else None,
        size=flat.shape[1],
        is_8bit=is_8bit,
        range=[float(lows.min()), float(highs.max())],
        constant=np.flatnonzero(lows == highs).tolist(),
    )
    return Prepared(Dataset(x, y, parts, inputs), spec, reading.notes, reading.columns)


def _extremes(flat: Array, rows: Array) -> tuple[Array, Array]:
    """Each input's least and greatest value."""
    blocks = (flat[chunk] for chunk in chunks(rows, flat.shape[1]))
    lows, highs = zip(*((block.min(0), block.max(0)) for block in blocks), strict=True)
    return np.min(lows, 0), np.max(highs, 0)


def _encode(
    reading: Reading, train_rows: Array, began: Inputs | None
) -> tuple[Array, list[Column] | None, list[int] | None]:
    """The training file's examples and then the test file's, their columns and image shape."""
    files = reading.files()
    columns = None
    if isinstance(reading.train.x, np.ndarray):
        arrays = [np.asarray(file.x) for file in files]
    else:
        from mnist_exp.data import features

        columns = (began and began.columns) or features.fit(reading, train_rows)
        arrays = features.encode(reading, columns)
    shapes = [array.shape[1:] for array in arrays]
    if [n for n in shapes[0] if n != 1] != [n for n in shapes[-1] if n != 1]:
        raise InputError(
            f"{files[-1].origin}: each example has shape {shapes[-1]}, but those for training "
            f"have {shapes[0]}. Give both the same shape."
        )
    check_size(files[0].origin, sum(array.size for array in arrays))
    is_8bit = all(map(_holds_bytes, arrays))
    is_plain = all(
        isinstance(column, NumberColumn) and not isinstance(column, DateColumn)
        for column in columns or ()
    )
    image = _image_shape(shapes[0], is_8bit and is_plain)
    dtype = np.uint8 if is_8bit and image else np.float32
    shaped = [array.reshape(len(array), *(image or [-1])) for array in arrays]
    x = np.concatenate(shaped) if len(shaped) > 1 else shaped[0]
    return np.ascontiguousarray(x, dtype), columns, image


def _holds_bytes(x: Array) -> bool:
    """Whether the values use the scale of 8-bit pixels, whatever their type."""
    if not (x.min() >= 0 and 63 < x.max() <= 255):
        return False
    return x.dtype == np.uint8 or np.array_equal(x, x.astype(np.uint8))


def _image_shape(shape: tuple[int, ...], is_8bit: bool) -> list[int] | None:
    """(height, width, channels). Flat rows count if they are bytes and fill a square."""
    if len(shape) == 2:
        return [*shape, 1]
    if len(shape) == 3 and shape[2] in (1, 3):
        return list(shape)
    for channels in (1, 3):
        side = math.isqrt(math.prod(shape) // channels)
        if is_8bit and side >= 8 and side * side * channels == math.prod(shape):
            return [side, side, channels]
    return None
