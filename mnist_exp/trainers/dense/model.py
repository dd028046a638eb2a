"""A trained network as plain arrays, as the store keeps it."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_exp.arrays import Array, Weights
from mnist_exp.spec.params import Config
from mnist_exp.trainers.dense.embeddings import InputKinds
from mnist_exp.trainers.dense.network import Network
from mnist_exp.trainers.scaling import Scaling


@dataclass(frozen=True)
class Model:
    arrays: list[Array]  # in the order of `Network.parts`
    varying: Array  # (inputs,) bool: the inputs that the network takes
    scaling: Scaling
    kinds: InputKinds

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        offset, factor = self.scaling
        numbers, categories = (np.array(places, int) for places in self.kinds)
        facts: dict[str, Any] = {"used": self.varying, "offset": offset, "factor": factor}
        np.savez(file, *self.arrays, numbers=numbers, categories=categories, **facts)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = [file[name] for name in file if name.startswith("arr_")]
            numbers = tuple(map(int, file.get("numbers", ())))
            categories = tuple((int(a), int(b)) for a, b in file.get("categories", ()))
            scaling = Scaling(file["offset"], file["factor"])
            return cls(arrays, file["used"], scaling, InputKinds(numbers, categories))

    @property
    def members(self) -> int:
        """The last array is the output's bias, which has a second axis only in a stack."""
        return len(self.arrays[-1]) if self.arrays[-1].ndim > 1 else 1

    def network(self, config: Config) -> Network:
        return Network.of(config, self.members, self.kinds)

    def weights(self, config: Config) -> Weights:
        return dict(zip(self.network(config).parts, self.arrays, strict=True))
