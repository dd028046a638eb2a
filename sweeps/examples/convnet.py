"""A convnet with batch norm, on pictures that are moved a little in training."""

from typing import Any

import keras
from keras import layers


def build(params: dict[str, Any], input_shape: tuple[int, ...], outputs: int) -> keras.Model:
    def block(filters: int, size: int, strides: int) -> list[keras.Layer]:
        convolution = layers.Conv2D(filters, size, strides, padding="same", use_bias=False)
        return [convolution, layers.BatchNormalization(momentum=0.9), layers.ReLU()]

    filters, shift = params["filters"], params["shift"]
    return keras.Sequential(
        [
            keras.Input(input_shape),
            layers.RandomTranslation(shift, shift, fill_mode="constant"),
            *block(filters, 5, strides=2),
            *block(2 * filters, 3, strides=2),
            *block(2 * filters, 3, strides=1),
            *block(4 * filters, 3, strides=2),
            layers.Flatten(),
            layers.Dropout(params["dropout"]),
            layers.Dense(outputs),
        ]
    )
