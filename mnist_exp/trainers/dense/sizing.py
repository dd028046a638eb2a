"""What follows from the data's size alone: a config's cost, and the first configs to try."""

import math
from dataclasses import dataclass
from typing import Any

from mnist_exp.data.dataset import Dataset
from mnist_exp.spec.params import Config
from mnist_exp.spec.space import Space
from mnist_exp.trainers.dense.embeddings import COSINES, InputKinds
from mnist_exp.trainers.dense.network import count_weights
from mnist_exp.trainers.plan import Plan, count_steps

ADAM_RATES = {"cosine": 2.5e-3, "constant": 7e-4}
AVERAGED_RATE = 1.6e-3  # of Adam at a constant rate, whose noise the average takes out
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
    numbers: int = 0  # inputs that can be embedded
    constants: int = 0  # inputs that training leaves out
    categories: tuple[int, ...] = ()  # how many values each column has that can be embedded

    @classmethod
    def of(cls, data: Dataset) -> "Shape":
        splits, is_image = data.splits, data.inputs.image is not None
        kinds = InputKinds.of(data)
        return cls(
            examples=max(len(splits.training_rows(fold)) for fold in range(splits.folds)),
            validation=len(splits.validation),
            inputs=int(data.varying.sum()),
            outputs=data.task.outputs,
            is_image=is_image,
            folds=splits.folds,
            numbers=len(kinds.numbers),
            constants=int((~data.varying).sum()),
            categories=tuple(stop - start for start, stop in kinds.categories),
        )


def plan(config: Config, shape: Shape) -> Plan:
    batch = min(config["batch_size"], shape.examples)
    features = shape.numbers * config.get("numeric_embedding", 0)
    cosines = COSINES * shape.numbers if features else 0
    width, values = config.get("category_embedding", 0), sum(shape.categories)
    fan_in = shape.inputs + features + (width * len(shape.categories) - values if width else 0)
    size = count_weights(fan_in, config["hidden_sizes"], shape.outputs)
    size += COSINES * features + 2 * cosines + width * values
    size += fan_in * config.get("input_scale", False)
    # The exported model takes every input, and has scales and lookups folded into its first layer.
    all_inputs = shape.inputs + shape.constants + features
    exported = count_weights(all_inputs, config["hidden_sizes"], shape.outputs)
    exported += COSINES * features + 2 * cosines
    per_example = 1e-6 + 2e-9 * cosines
    return Plan(
        examples=shape.examples,
        batch=batch,
        steps=count_steps(config, shape.examples, batch),
        size=exported * shape.folds,
        update_seconds=2e-5
        + shape.folds * (per_example * batch + size * (2.6e-11 * batch + 4e-10)),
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
        if config["weight_averaging"] and usual == ADAM_RATES["constant"]:
            usual = AVERAGED_RATE
        haste = min(3, max(1, math.sqrt(FEW_UPDATES / plan(config, shape).steps)))
        return space.nearest(values | {"learning_rate": float(f"{rate * usual * haste:.2g}")})

    if True in space.values("input_scale"):
        # Tables differ most in how many of their columns matter, and in how fine the detail is.
        sparse = {"sparsity": 1e-3, "embedding_frequency": 0.25}
        fine = {"sparsity": 1e-4, "embedding_frequency": 1.0}
        smooth = {"sparsity": 2e-5, "embedding_frequency": 0.06}
        return [
            guess((160, 160), 1, 2, dropout=0.1, weight_decay=0.02, **sparse),
            guess((160, 160), 1, 1.5, dropout=0.02, weight_decay=0.02, **fine),
            guess((160, 160), 1, 1.5, dropout=0.1, weight_decay=0.02, **smooth),
        ]
    smoothed = {"label_smoothing": 0.1}
    return [
        # Squared error wants small first weights, and often beats cross-entropy on accuracy.
        guess((width, width // 2), 0.3, 1, loss="mse", dropout=0.05, weight_decay=0.02),
        guess((width, width // 2), 1, 1.5, dropout=0.2, weight_decay=0.1, **smoothed),
        # Noisy tables want a small network that is held back.
        guess((64, 32), 1, 0.7, activation="gelu", dropout=0.25, weight_decay=0.05, **smoothed),
    ]
