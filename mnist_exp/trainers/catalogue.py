"""Trainers by name. Their params load without NumPy, for the commands that train nothing."""

from typing import TYPE_CHECKING

from mnist_exp.spec.params import Config, Params, describe
from mnist_exp.spec.sweep import DENSE, KERAS, OBJECTIVE
from mnist_exp.trainers.dense import params as dense
from mnist_exp.trainers.keras_model import params as keras_model
from mnist_exp.trainers.objective import params as objective

if TYPE_CHECKING:
    from mnist_exp.trainers.protocol import Environment

PARAMS: dict[str, Params] = {
    DENSE: dense.PARAMS,
    KERAS: keras_model.PARAMS,
    OBJECTIVE: objective.PARAMS,
}


def environment(trainer: str) -> "Environment":
    from mnist_exp.trainers.dense.trainer import DenseTrainer
    from mnist_exp.trainers.keras_model.trainer import KerasTrainer
    from mnist_exp.trainers.objective.trainer import ObjectiveTrainer

    return {
        DENSE: DenseTrainer.environment,
        KERAS: KerasTrainer.environment,
        OBJECTIVE: ObjectiveTrainer.environment,
    }[trainer]


def title(trainer: str, config: Config, swept: list[str]) -> str:
    """What a config trains, in a few words."""
    if trainer != DENSE:
        return describe(config, swept[:3])
    sizes = "-".join(map(str, config["hidden_sizes"])) or "no hidden layer"
    return f"{sizes} {config.get('activation', '')}".strip()
