"""What follows from the data's size alone: a config's cost, and the configs and space to try."""

import math
from dataclasses import dataclass
from typing import Any

from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.trainers.dense.network import count_weights
from mnist_exp.trainers.plan import Plan

ADAM_RATES = {"cosine": 2.5e-3, "constant": 7e-4}
RATES = {"sgd": 0.1, "momentum": 0.02, "adagrad": 0.05}
FEW_UPDATES = 3000  # with fewer, a higher rate pays


@dataclass(frozen=True)
class Shape:
    examples: int  # that a network trains on
    validation: int
    inputs: int
    outputs: int
    is_image: bool
    folds: int = 1


def plan(config: Config, shape: Shape) -> Plan:
    batch = min(config["batch_size"], shape.examples)
    size = count_weights(shape.inputs, config["hidden_sizes"], shape.outputs)
    return Plan(
        examples=shape.examples,
        batch=batch,
        steps=config.get("steps") or config["epochs"] * math.ceil(shape.examples / batch),
        size=size * shape.folds,
        update_seconds=2e-5 + shape.folds * (1e-6 * batch + size * (2.6e-11 * batch + 4e-10)),
        measure_seconds=5e-4 + shape.validation * (5e-7 + size * 1.3e-11),
    )


def first_guesses(space: Space, shape: Shape) -> list[Config]:
    """Configs that tend to do well, each in another way, moved to their nearest in the space."""
    width = 256 if shape.examples >= 5000 else 160

    def guess(sizes: tuple[int, ...], init: float, rate: float, **values: Any) -> Config:
        """`init` and `rate` are multiples of the usual values."""
        glorot = math.sqrt(2 / (shape.inputs + sizes[0]))
        values = {"hidden_sizes": sizes, "activation": "relu", "optimizer": "adam"} | values
        values |= {"schedule": "cosine", "init_stddev": float(f"{init * glorot:.2g}")}
        config = space.nearest(values)
        usual = RATES.get(config["optimizer"]) or ADAM_RATES[config["schedule"]]
        haste = min(3, max(1, math.sqrt(FEW_UPDATES / plan(config, shape).steps)))
        return space.nearest(values | {"learning_rate": float(f"{rate * usual * haste:.2g}")})

    smoothed = {"label_smoothing": 0.1}
    return [
        # Squared error wants small first weights, and often beats cross-entropy on accuracy.
        guess((width, width // 2), 0.3, 1, loss="mse", dropout=0.05, weight_decay=0.02),
        guess((width, width // 2), 1, 1.5, dropout=0.2, weight_decay=0.1, **smoothed),
        # Noisy tables want a small network that is held back.
        guess((64, 32), 1, 0.7, activation="gelu", dropout=0.25, weight_decay=0.05, **smoothed),
    ]


def suggested_space(examples: int, is_image: bool) -> dict[str, str]:
    """Enough updates to converge, and no more."""
    batch = min(128, max(16, 2 ** round(math.log2(examples / 16))))
    epochs = min(54, max(12, 9 * math.ceil(1500 * batch / examples / 9)))
    narrowest, widest = (64, 512) if is_image else (16, 256)
    widths = f"{{low: {narrowest}, high: {widest}, log: true}}"
    return {
        "hidden_sizes": f"{{depth: {{low: 1, high: 2}}, width: {widths}}}",
        "activation": "{choices: [relu, gelu, tanh]}",
        "learning_rate": "{low: 5e-4, high: 1e-2, log: true}",
        "schedule": "cosine",
        "dropout": "{low: 0, high: 0.3}",
        "weight_decay": "{low: 1e-3, high: 0.3, log: true}",
        "label_smoothing": "{choices: [0, 0.1]}",
        "batch_size": str(batch),
        "epochs": str(epochs),
    } | ({"scaling": "standard"} if is_image else {})
