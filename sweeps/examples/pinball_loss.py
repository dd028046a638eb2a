"""A compiled model keeps its own optimizer, loss and metrics. They see the label's own units."""

from typing import Any

import keras
from keras import layers, ops

QUANTILE = 0.9


def pinball(true: Any, predicted: Any) -> Any:
    """Falling short costs nine times as much as overshooting."""
    shortfall = true - predicted
    return ops.mean(ops.maximum(QUANTILE * shortfall, (QUANTILE - 1) * shortfall), axis=-1)


def build(params: dict[str, Any], input_shape: tuple[int, ...], outputs: int) -> keras.Model:
    hidden = [layers.Dense(params["width"], "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input(input_shape), *hidden, layers.Dense(outputs)])
    model.compile(keras.optimizers.Adam(params["learning_rate"]), pinball, metrics=[pinball])
    return model
