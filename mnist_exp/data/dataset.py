"""Data as trainers take it: every example once, and which rows serve for what."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnist_exp.arrays import Array, chunks, thinned
from mnist_exp.data.splits import Splits
from mnist_exp.portable.predictor import Column, Inputs
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.tasks.protocol import Task


def column_blocks(columns: list[Column] | None, size: int) -> dict[str, slice]:
    """Where the inputs of each column lie. An array's columns have one each, and no names."""
    if not columns:
        return {f"column_{n + 1}": slice(n, n + 1) for n in range(size)}
    from mnist_exp.portable.encoding import blocks

    return dict(zip((column.name for column in columns), blocks(columns), strict=True))


@dataclass(frozen=True)
class Dataset:
    x: Array  # (examples, inputs) or (examples, height, width, channels); uint8 or float32
    y: Array  # (examples,) int32 class indices, or float64 quantities
    splits: Splits
    inputs: Inputs
    units: Array  # (examples,) rows of one unit are not independent of each other
    seen: Array | None  # (test rows,) bool, if the user's own test data repeats training data
    shape: tuple[int, ...]  # of one example as the user gave it; an image's has its channels
    test_keys: dict[str, list[str]]  # by what users find each test row: file, id or row number

    @property
    def task(self) -> Task:
        return task_of(self.inputs)

    @property
    def flat(self) -> Array:
        return self.x.reshape(len(self.x), -1)

    @cached_property
    def varying(self) -> Array:
        """Per input, whether it varies in training."""
        varying = np.ones(self.inputs.size, bool)
        varying[self.inputs.constant] = False
        return varying

    def varying_x(self, rows: Array) -> Array:
        """Flat, and without the inputs that never vary, from which nothing can be learned."""
        return np.compress(self.varying, self.flat[rows], axis=1)

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        """The places in `varying_x` of the inputs that have more than two values."""
        sample = np.sort(self.varying_x(thinned(self.splits.train, 2000)), axis=0)
        return tuple(np.flatnonzero((np.diff(sample, axis=0) != 0).sum(0) > 1).tolist())

    def inputs_by_column(self) -> dict[str, Array]:
        """For each column of a table or an array, its inputs."""
        blocks = column_blocks(self.inputs.columns, self.inputs.size)
        return {name: np.arange(block.start, block.stop) for name, block in blocks.items()}

    @cached_property
    def digest(self) -> str:
        """Of the values in each part. Stores and best.yaml files hold it, so it must not change."""
        digest = hashlib.sha256(str(self.task.outputs).encode())
        width = int(self.varying.sum())
        for rows in self.splits.parts().values():
            digest.update(str((len(rows), width)).encode())
            for chunk in chunks(rows, width):
                digest.update(self.varying_x(chunk).data)
            digest.update(self.y[rows].data)
        if self.splits.folds > 1:
            digest.update(self.splits.roles.data)
        return digest.hexdigest()
