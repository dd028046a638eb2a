"""Two models of a user's, for MNIST, and the configs that every tool trains."""

import random
from typing import Any

Params = dict[str, Any]


def configs(name: str, count: int) -> list[Params]:
    rng, widths = random.Random(0), {"dense": (64, 128, 256), "convnet": (8, 16)}[name]
    return [
        {
            "width": rng.choice(widths),
            "dropout": round(rng.uniform(0, 0.4), 3),
            "learning_rate": round(10 ** rng.uniform(-3.3, -2), 5),
        }
        for _ in range(count)
    ]


def dense(params: Params, input_shape: tuple[int, ...], outputs: int) -> Any:
    from keras import Input, Sequential, layers

    hidden = [layers.Dense(params["width"], "relu"), layers.Dropout(params["dropout"])]
    return Sequential([Input(input_shape), layers.Flatten(), *hidden, layers.Dense(outputs)])


def convnet(params: Params, input_shape: tuple[int, ...], outputs: int) -> Any:
    from keras import Input, Sequential, layers

    stack = [Input(input_shape), layers.Reshape((28, 28, 1))]
    for filters in (params["width"], 2 * params["width"]):
        stack += [layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Flatten(), layers.Dropout(params["dropout"]), layers.Dense(outputs)]
    return Sequential(stack)
