"""The data as the dense network trains on it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mnist_exp.arrays import Array, aligned, empty_aligned
from mnist_exp.data.dataset import Dataset
from mnist_exp.trainers import scaling
from mnist_exp.trainers.dense.embeddings import InputKinds


class DenseData:
    """Flat rows without the inputs that never vary, which are a tenth of MNIST's products."""

    def __init__(self, data: Dataset, scalings: Iterable[str]) -> None:
        self._x = data.flat
        self.y = data.y
        self.splits = data.splits
        self.units = data.units
        self.task = data.task
        folds = range(data.splits.folds)
        self.training_rows = [data.splits.training_rows(fold) for fold in folds]
        self.validation_rows = [data.splits.validation_rows(fold) for fold in folds]
        self.varying = data.varying
        self.kinds = InputKinds.of(data)
        train, is_image = data.splits.train, data.inputs.image is not None
        self.scalings = {
            kind: scaling.fit(kind, data.flat, train, data.varying, is_image) for kind in scalings
        }

    @property
    def x(self) -> Array:
        """Narrowed on first use, so that the coordinator, which never trains, holds no copy."""
        places = np.flatnonzero(self.varying)
        if self._x.shape[1] > len(places):
            narrow = empty_aligned((len(self._x), len(places)), self._x.dtype)
            self._x = np.take(self._x, places, 1, narrow, mode="clip")  # that mode has no buffer
        return self._x

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Narrowing and aligning as the data arrives lets all of a host's workers share one copy.
        self.__dict__.update(state)
        self._x = aligned(self.x)
