"""Arrays from NumPy files and from Python."""

import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.reading import Examples, Reading, check_size
from mnist_exp.errors import InputError

NAMES = ("x_train", "y_train", "x_test", "y_test")
Arrays = Sequence[Any] | Mapping[str, Any]


def read_numpy(path: Path) -> dict[str, Array]:
    """The arrays of an .npz file by lower-case name, or the one of an .npy file as `x`."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {"x": _read_array(file, path.stat().st_size, str(path))}
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
            check_size(path, size=sum(member.file_size for member in members))
            arrays = {}
            for member in members:
                name = Path(member.filename).stem
                with archive.open(member) as file:
                    arrays[name.lower()] = _read_array(file, member.file_size, f"{path}, {name}")
            return arrays
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: damaged, or not a NumPy file ({error}). Write it again with numpy.savez."
        ) from None


def _read_array(file: IO[bytes], size: int, origin: str) -> Array:
    formats = np.lib.format
    old = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise InputError(
            f"{origin}: holds pickled objects, which are never loaded. "
            "Convert with .astype(str) or .astype(float) before saving."
        )
    check_size(origin, math.prod(shape), math.prod(shape) * dtype.itemsize)
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"the header promises {shape}, more than the file holds")
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)


def read_npz(path: Path, as_test: bool = False) -> Reading:
    arrays = read_numpy(path)
    if "x" in arrays and "y" in arrays and "x_train" not in arrays:
        arrays = {"x_train": arrays["x"], "y_train": arrays["y"]}
    if as_test and "x_test" in arrays and "y_test" in arrays:
        arrays = {"x_train": arrays["x_test"], "y_train": arrays["y_test"]}
    return from_arrays(arrays, str(path))


def name_arrays(data: Arrays) -> dict[str, Any]:
    """Accepts (x, y), (x, y, x_test, y_test), Keras's ((x, y), (x_test, y_test)), or a mapping."""
    if isinstance(data, Mapping):
        return {str(name).lower(): array for name, array in data.items()}
    if len(data) == 2 and all(isinstance(pair, tuple) and len(pair) == 2 for pair in data):
        data = [*data[0], *data[1]]
    if len(data) not in (2, 4):
        raise InputError("data: give (x, y), or ((x_train, y_train), (x_test, y_test)).")
    return dict(zip(NAMES, data, strict=False))


def from_arrays(arrays: Mapping[str, Any], origin: str) -> Reading:
    has_test = "x_test" in arrays or "y_test" in arrays
    for name in NAMES[: 4 if has_test else 2]:
        if name not in arrays:
            raise InputError(
                f"{origin}: has no `{name}`; found {', '.join(arrays) or 'nothing'}. "
                "Use the names x_train and y_train, and x_test with y_test if you have them."
            )

    def part(name: str) -> Examples:
        return examples(arrays[f"x_{name}"], arrays[f"y_{name}"], f"{origin}, x_{name}/y_{name}")

    return Reading(part("train"), part("test") if has_test else None)


def examples(x: Any, y: Any, origin: str) -> Examples:
    inputs, labels = numeric(x, origin), np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)  # one-hot
    if labels.shape != inputs.shape[:1]:
        raise InputError(
            f"{origin}: {len(inputs):,} examples, but labels of shape {labels.shape}. "
            "Give one label for each example."
        )
    if labels.dtype.kind in "OS":
        labels = labels.astype(str)
    is_text = labels.dtype.kind == "U"
    empty = np.isin(labels, ("", "nan", "None", "<NA>")) if is_text else ~np.isfinite(labels)
    if empty.any():
        raise InputError(f"{origin}: index {empty.argmax()} has no label. Fill it in or drop it.")
    return Examples(inputs, labels, origin)


def numeric(x: Any, origin: str) -> Array:
    """`x` as uint8 or float32, with at least two axes and no gaps."""
    array = np.asarray(x)
    if array.dtype.kind not in "buif" or array.ndim == 0 or array.size == 0:
        raise InputError(
            f"{origin}: must be an array of numbers with one example per row, "
            f"found {array.dtype} of shape {array.shape}."
        )
    check_size(origin, array.size)
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype == np.uint8:
        return array
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    finite = np.isfinite(array).reshape(len(array), -1)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"{origin}: row {row}, column {column} (counting from 0) is NaN or infinite. "
            "Fill it in, or use a table, whose empty cells are filled for you."
        )
    return array
