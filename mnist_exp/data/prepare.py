"""Read, split and encode. Everything that is fitted is fitted on the training part alone."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mnist_exp.data import framing, labels, sources
from mnist_exp.data.arrays import Arrays
from mnist_exp.data.dataset import Array, Dataset, Examples, Part, Reading, check_size
from mnist_exp.errors import InputError
from mnist_exp.spec.sweep import DataSpec

TEST_SHARE = 0.1
CHUNK = 2**20  # values at a time, so that no float copy of 8-bit data is ever made


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    inputs: dict[str, Any]  # the preprocessing as plain data, exported as inputs.json
    notes: list[str]
    columns: dict[str, str]  # how each column of a table was read


@sources.cell_errors()
def prepare(spec: DataSpec, given: Arrays | None = None) -> Prepared:
    reading = sources.read(spec, given)
    train, test = reading.train, reading.test
    where = f"{train.origin}: the label" + (f" `{reading.label}`" if reading.label else "")
    classes = labels.find_classes(train, where)
    y = classes.encode(train)
    labels.check_class_sizes(y, classes.names, train, least=2 if test else 3)
    train_rows, validation_rows, test_rows = _split(y, spec, train, has_test=test is not None)

    x, test_x, inputs = _encode(reading, train_rows)
    rows = x[train_rows]
    constants = rows.min(0)
    used = constants != rows.max(0)
    if not used.any():
        raise InputError(f"{train.origin}: no input varies, so there is nothing to learn from.")

    def part(values: Array, targets: Array) -> Part:
        return Part(np.compress(used, values, axis=1), targets)

    mean, deviation = _moments(rows, together=inputs["image"] is not None)
    if inputs["image"] and rows.dtype == np.uint8:
        inputs["framing"] = framing.measure(rows[:: -(-len(rows) // 300)], inputs["image"])
    parts = (
        part(rows, y[train_rows]),
        part(x[validation_rows], y[validation_rows]),
        part(test_x, classes.encode(test)) if test else part(x[test_rows], y[test_rows]),
    )
    digest = hashlib.sha256(str(len(classes.names)).encode())
    for each in parts:
        digest.update(str(each.x.shape).encode())
        digest.update(each.x.data)
        digest.update(each.y.data)
    dataset = Dataset(
        *parts, len(classes.names), used, constants, mean[used], deviation[used], digest.hexdigest()
    )
    inputs |= {"classes": classes.names, "label": reading.label, "id": reading.id}
    inputs |= {"header": list(reading.columns), "decimal": reading.decimal}
    inputs |= {
        "size": len(used),
        "is_8bit": dataset.is_8bit,
        "range": [float(constants.min()), float(rows.max())],
    }
    return Prepared(dataset, inputs, reading.notes, reading.columns)


def _split(y: Array, spec: DataSpec, train: Examples, has_test: bool) -> tuple[Array, Array, Array]:
    rng = np.random.default_rng(spec.split_seed)
    rows = np.arange(len(y))
    test_rows = rows[:0]
    if not has_test:
        rows, test_rows = labels.split(y, rows, round(TEST_SHARE * len(y)), rng)
    size = round(spec.validation * len(rows)) if spec.validation < 1 else int(spec.validation)
    if size > len(rows) - y.max() - 1:
        raise InputError(
            f"`data.validation` asks for {size:,} of the {len(rows):,} examples in {train.origin}, "
            "which leaves too few to train on. Try --set data.validation=0.1."
        )
    return *labels.split(y, rows, size, rng), test_rows


def _encode(reading: Reading, train_rows: Array) -> tuple[Array, Array, dict[str, Any]]:
    """All training and test examples as flat rows of numbers, and how they were made."""
    inputs: dict[str, Any] = {"image": None, "columns": None}
    files = [reading.train, *([reading.test] if reading.test else [])]
    if not isinstance(reading.train.x, np.ndarray):
        from mnist_exp.data import features

        inputs["columns"], encoded = features.fit_and_encode(reading, train_rows)
        files = [replace(file, x=x) for file, x in zip(files, encoded, strict=True)]
    arrays = [np.asarray(file.x) for file in files]
    shapes = [array.shape[1:] for array in arrays]
    if np.squeeze(np.empty(shapes[0], bool)).shape != np.squeeze(np.empty(shapes[-1], bool)).shape:
        raise InputError(
            f"{files[-1].origin}: each example has shape {shapes[-1]}, but those for training "
            f"have {shapes[0]}. Give both the same shape."
        )
    check_size(files[0].origin, sum(array.size for array in arrays))
    is_8bit = all(map(_holds_bytes, arrays))
    is_plain = all(column["kind"] == "number" for column in inputs["columns"] or ())
    inputs["image"] = _image_shape(shapes[0], is_8bit and is_plain)
    dtype = np.uint8 if is_8bit and inputs["image"] else np.float32
    flat = [np.ascontiguousarray(array.reshape(len(array), -1), dtype) for array in arrays]
    return flat[0], flat[-1], inputs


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


def _moments(rows: Array, together: bool) -> tuple[Array, Array]:
    """Mean and deviation per input; for images, one pair for all pixels."""
    size = max(1, CHUNK // rows.shape[1])
    chunks = [rows[start : start + size] for start in range(0, len(rows), size)]
    mean = rows.mean(0, dtype=np.float64)
    if together:
        mean[:] = mean.mean()
    centre = mean.astype(np.float32)
    squares = np.zeros_like(mean)
    for chunk in chunks:
        offsets = chunk - (centre if rows.dtype == np.uint8 else mean)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    if together:
        squares[:] = squares.mean()
    return centre, np.sqrt(squares / len(rows)).astype(np.float32)
