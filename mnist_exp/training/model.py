"""A trained network as plain arrays, as the store keeps it."""

import hashlib
import io
from dataclasses import dataclass

import numpy as np

from mnist_exp.data.dataset import Array, Dataset


@dataclass(frozen=True)
class Model:
    weights: list[Array]  # kernel and bias of each layer; the first has a row per used input
    used: Array  # (inputs,) bool
    offset: Array  # (used inputs,)
    factor: Array

    @classmethod
    def of(cls, weights: list[Array], data: Dataset, scaling: str) -> "Model":
        return cls(weights, data.used, *data.scaling(scaling))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, *self.weights, used=self.used, offset=self.offset, factor=self.factor)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            weights = [arrays[f"arr_{index}"] for index in range(len(arrays) - 3)]
            return cls(weights, arrays["used"], arrays["offset"], arrays["factor"])

    def widened(self, values: Array) -> Array:
        """Per-input rows, with zeros for the inputs that training left out."""
        whole = np.zeros((len(self.used), *values.shape[1:]), np.float32)
        whole[self.used] = values
        return whole


def weights_hash(weights: list[Array]) -> str:
    digest = hashlib.sha256()
    for array in weights:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
