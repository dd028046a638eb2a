"""Trainers by name. Their params load without NumPy, for the commands that train nothing."""

from typing import TYPE_CHECKING

from mnist_exp.spec.params import Params
from mnist_exp.trainers.dense import params as dense

if TYPE_CHECKING:
    from mnist_exp.trainers.protocol import Trainer

DENSE = "dense"
PARAMS: dict[str, Params] = {DENSE: dense.PARAMS}


def trainer_type(name: str) -> "type[Trainer]":
    from mnist_exp.trainers.dense.trainer import DenseTrainer

    return {DENSE: DenseTrainer}[name]
