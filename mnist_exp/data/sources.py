"""Choose the reader for a name, a file or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mnist_exp.data import arrays, idx
from mnist_exp.data.arrays import Arrays
from mnist_exp.data.reading import Reading
from mnist_exp.errors import InputError, suggest
from mnist_exp.portable import CellError
from mnist_exp.spec.sweep import ARRAYS, NAMED_DATA, TABLES, DataSpec


@contextmanager
def cell_errors() -> Iterator[None]:
    """The portable code cannot import our errors, so it has one of its own."""
    try:
        yield
    except CellError as error:
        raise InputError(str(error)) from None


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(TABLES) and not path.is_dir()


def read(
    spec: DataSpec, given: Arrays | None = None, like: tuple[int, ...] | None = None
) -> Reading:
    """`like` is the shape that a stored sweep gave its pictures."""
    if given is not None:
        return _read_given(spec, given)
    if spec.train == ARRAYS:
        raise InputError("This config was trained on arrays. Pass them with `data=` from Python.")
    train = existing(spec.train)
    test = existing(spec.test_path) if spec.test_path else None
    if test and is_table(train) != is_table(test):
        raise InputError(f"{test}: is not the same kind of data as {train}. Use one format.")
    if is_table(train):
        from mnist_exp.data import table_files, tables

        as_text = spec.decimal == "comma"
        test_table = table_files.read(test, as_text) if test else None
        return tables.read(table_files.read(train, as_text), test_table, spec)
    reading = read_numbers(train, spec, like)
    if test:
        spec = replace(spec, white=reading.white)
        shape = np.asarray(reading.train.x).shape[1:]
        reading.test = read_numbers(test, spec, shape, as_test=True).train
    return reading


def _read_given(spec: DataSpec, given: Arrays) -> Reading:
    if hasattr(given, "columns"):
        from mnist_exp.data import tables
        from mnist_exp.portable.cells import Table

        return tables.read(Table.from_frame(given, "data"), None, spec)
    named = arrays.name_arrays(given)
    if not hasattr(named.get("x_train"), "columns"):
        return arrays.from_arrays(named, "data")
    from mnist_exp.data import tables

    return tables.read_frames(named, spec)


def existing(source: str) -> Path:
    if source == "mnist":
        return Path(__file__).parent / "mnist"
    if source in NAMED_DATA:
        from mnist_exp.data import downloads

        return downloads.fetch(source)
    path = Path(source)
    if not path.exists():
        raise InputError(
            f"{path}: no such file or folder; a path in a sweep file is relative to that file. "
            f"Or name a built-in set. {suggest(path.name, NAMED_DATA)}"
        )
    return path


def read_numbers(
    path: Path, spec: DataSpec, like: tuple[int, ...] | None, as_test: bool = False
) -> Reading:
    if path.is_dir():
        if idx.find_files(path):
            return idx.read_folder(path, as_test, spec.transposed)
        from mnist_exp.data import pictures

        validates = spec.validation is None and (spec.folds or 1) == 1 and not as_test
        shape = like if like and len(like) > 1 else None
        return pictures.read_folder(path, shape, validates, spec.white)
    if path.suffix.lower() == ".npz":
        return arrays.read_npz(path, as_test)
    raise InputError(
        f"{path}: not a kind of data that can be read. Give a CSV, TSV, Parquet, xlsx or .npz "
        "file, a folder of IDX files, or a folder with one subfolder of pictures per class."
    )
