"""The data as the dense network trains on it."""

from collections.abc import Iterable
from typing import Any

from mnist_exp.arrays import aligned
from mnist_exp.data.dataset import Dataset
from mnist_exp.trainers import scaling
from mnist_exp.trainers.dense.embeddings import InputKinds


class DenseData:
    """Flat rows without the inputs that never vary, which are a tenth of MNIST's products."""

    def __init__(self, data: Dataset, scalings: Iterable[str]) -> None:
        self.x = data.varying_x
        self.y = data.y
        self.splits = data.splits
        self.units = data.units
        self.task = data.task
        folds = range(data.splits.folds)
        self.training_rows = [data.splits.training_rows(fold) for fold in folds]
        self.validation_rows = [data.splits.validation_rows(fold) for fold in folds]
        self.varying = data.varying
        self.kinds = InputKinds.of(data)
        facts = data.flat, data.splits.train, data.varying, data.inputs.image is not None
        self.scalings = {kind: scaling.fit(kind, *facts) for kind in scalings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Aligning as the data arrives lets all of a host's workers share one copy.
        self.__dict__.update(state, x=aligned(state["x"]))
