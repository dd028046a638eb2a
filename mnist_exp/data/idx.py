"""Folders of IDX files, the format of MNIST."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.arrays import examples
from mnist_exp.data.reading import Examples, Reading, check_size
from mnist_exp.errors import InputError

NAME = re.compile(r"(?P<prefix>.*?)(?P<role>images|labels)[-._]idx\d[-._]?\w+(\.gz)?", re.I)
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_file(path: Path) -> Array:
    with path.open("rb") as raw:
        # Browsers unpack downloads and keep the name, so the content decides.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            zeros, code, axes = struct.unpack(">HBB", file.read(4))
            if zeros or code not in TYPES or not axes:
                raise ValueError("it does not start as one")
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            size = math.prod(shape) * np.dtype(TYPES[code]).itemsize
            check_size(path, math.prod(shape), size)
            content = file.read(size)
            if len(content) < size or file.read(1):
                raise ValueError(f"its header promises {shape}, which is not what it holds")
        except InputError:
            raise
        except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: not a whole IDX file: {error}. Fetch it again.") from None
    return np.frombuffer(content, TYPES[code]).reshape(shape)


def find_files(folder: Path) -> dict[str, dict[str, Path]]:
    """Prefix -> role -> file. Of a file and its gzipped twin, the plain one is taken."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        match = NAME.fullmatch(path.name)
        if match and path.is_file() and not path.name.startswith("."):
            found.setdefault(match["prefix"].lower(), {}).setdefault(match["role"].lower(), path)
    return found


def read_folder(folder: Path, as_test: bool = False, transposed: bool | None = None) -> Reading:
    found = find_files(folder)
    test = [prefix for prefix in found if re.search(r"t10k|(?<![a-z])test", prefix)]
    train = [prefix for prefix in found if prefix not in test]
    if test and (as_test or not train):
        train, test = test, []
    if len(train) > 1 or len(test) > 1:
        raise InputError(
            f"{folder}: holds several sets of IDX files ({', '.join(found)}). "
            "Keep one training set, and at most one test set, in a folder."
        )

    def read(prefix: str) -> Examples:
        files = found[prefix]
        for role in ("images", "labels"):
            if role not in files:
                twin = next(iter(files.values()))
                raise InputError(f"{twin}: its `{prefix}{role}` file is missing. Put it beside it.")
        images = read_file(files["images"])
        images = upright(images) if transposed else images
        return examples(images, read_file(files["labels"]), str(files["images"]))

    notes = []
    if transposed is None and (transposed := is_emnist(train[0])):
        notes = [
            "EMNIST stores its images transposed, so they are turned upright (`data.transposed`)."
        ]
    parts = read(train[0]), read(test[0]) if test else None
    return Reading(*parts, notes, transposed=transposed or None)


def is_emnist(name: str) -> bool:
    return "emnist" in name.lower()


def upright(images: Array) -> Array:
    return np.ascontiguousarray(images.swapaxes(1, 2)) if images.ndim == 3 else images
