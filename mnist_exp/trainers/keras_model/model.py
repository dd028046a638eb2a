"""A user's trained model as plain arrays, as the store keeps it."""

import io
from dataclasses import dataclass

import numpy as np

from mnist_exp.arrays import Array, Weights


@dataclass(frozen=True)
class Model:
    weights: Weights  # by `member/index`
    seed: int  # that it was built with

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, seed=self.seed, **self.weights)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            return cls({name: file[name] for name in file if name != "seed"}, int(file["seed"]))

    @property
    def members(self) -> list[list[Array]]:
        members: dict[str, list[Array]] = {}
        for name, array in self.weights.items():
            members.setdefault(name.partition("/")[0], []).append(array)
        return list(members.values())
