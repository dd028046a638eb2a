"""Choose the reader for a name, a file or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mnist_exp.data import arrays, idx
from mnist_exp.data.arrays import Arrays
from mnist_exp.data.reading import Reading
from mnist_exp.errors import InputError, suggest
from mnist_exp.portable import CellError
from mnist_exp.spec.sweep import ARRAYS, NAMED_DATA, DataSpec

TABLES = (".csv", ".tsv", ".tab", ".txt", ".data", ".parquet", ".pq", ".xlsx", ".xlsm")


@contextmanager
def cell_errors() -> Iterator[None]:
    """The portable code cannot import our errors, so it has one of its own."""
    try:
        yield
    except CellError as error:
        raise InputError(str(error)) from None


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(TABLES) and not path.is_dir()


def read(spec: DataSpec, given: Arrays | None = None) -> Reading:
    if given is not None:
        return _read_given(spec, given)
    if spec.train == ARRAYS:
        raise InputError("This config was trained on arrays. Pass them with `data=` from Python.")
    train = _existing(spec.train)
    test = _existing(spec.test_path) if spec.test_path else None
    if test and is_table(train) != is_table(test):
        raise InputError(f"{test}: is not the same kind of data as {train}. Use one format.")
    if is_table(train):
        from mnist_exp.data import table_files, tables

        return tables.read(table_files.read(train), table_files.read(test) if test else None, spec)
    reading = _read_numbers(train, validates=spec.validation is None and (spec.folds or 1) == 1)
    if test:
        reading.test = _read_numbers(test, like=np.asarray(reading.train.x).shape[1:]).train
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


def _existing(source: str) -> Path:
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


def _read_numbers(
    path: Path, like: tuple[int, ...] | None = None, validates: bool = False
) -> Reading:
    """A test set is read `like` the training examples, whose shape that is."""
    as_test = like is not None
    if path.is_dir():
        if idx.find_files(path):
            return idx.read_folder(path, as_test)
        from mnist_exp.data import pictures

        return pictures.read_folder(path, like if like and len(like) > 1 else None, validates)
    if path.suffix.lower() == ".npz":
        return arrays.read_npz(path, as_test)
    raise InputError(
        f"{path}: not a kind of data that can be read. Give a CSV, TSV, Parquet, xlsx or .npz "
        "file, a folder of IDX files, or a folder with one subfolder of pictures per class."
    )
