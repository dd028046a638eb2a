"""The data as a user's model trains on it."""

import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np

from mnist_exp.arrays import aligned
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable.predictor import TargetScale
from mnist_exp.spec.params import Config
from mnist_exp.tasks.regression import fit_scale
from mnist_exp.trainers import scaling


class KerasData:
    """Flat and unscaled: batches are scaled and shaped as they are taken."""

    def __init__(self, data: Dataset, scalings: Iterable[str]) -> None:
        self.uid = uuid.uuid4().hex
        self.x, self.y, self.shape = data.flat, data.y, data.shape
        self.splits, self.units, self.task = data.splits, data.units, data.task
        folds = range(data.splits.folds)
        self.training_rows = [data.splits.training_rows(fold) for fold in folds]
        self.validation_rows = [data.splits.validation_rows(fold) for fold in folds]
        self.scalings = {kind: self._fit(kind, data) for kind in scalings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Aligning as the data arrives lets all of a host's workers share one copy.
        self.__dict__.update(state, x=aligned(state["x"]))

    def _fit(self, kind: str, data: Dataset) -> scaling.Scaling:
        """A corner that was blank in training still counts in a picture that is shifted."""
        is_image = data.inputs.image is not None
        kept = np.ones_like(data.varying) if is_image and kind != "robust" else data.varying
        return scaling.fit(kind, self.x, data.splits.train, kept, is_image).widened(kept)

    def scaled(self, kind: str, x: Any) -> Any:
        """Keras layers, from flat rows to what the user's model takes."""
        import keras

        return keras.layers.Reshape(self.shape)(scaling.to_keras(kind, x, self.scalings[kind]))

    def scaler(self, kind: str) -> Any:
        import keras

        first = keras.Input(self.x.shape[1:])
        return keras.Model(first, self.scaled(kind, first))

    def target_scale(self, config: Config) -> TargetScale:
        return fit_scale(config, self.y[self.splits.train])
