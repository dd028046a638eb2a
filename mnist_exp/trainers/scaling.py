"""How inputs are scaled: fitted once on the training rows, applied in TensorFlow and in Keras."""

from typing import NamedTuple

import numpy as np

from mnist_exp.arrays import Array, Tensor, chunks, thinned
from mnist_exp.portable.predictor import Inputs
from mnist_exp.spec.sweep import Spec

SOFT_LIMIT = 3.0  # that `robust` inputs approach, as in RealMLP (Holzmüller et al., 2024)
HARD_LIMIT = 1e6  # keeps their squares finite
ROWS_FOR_QUARTILES = 50_000


class Scaling(NamedTuple):
    """`(x - offset) * factor`, per input. Under `root`, x is the square root of the pixel.

    Under `robust`, the result is then clipped smoothly.
    """

    offset: Array
    factor: Array

    def widened(self, varying: Array) -> "Scaling":
        """For all inputs: those that training left out become 0."""
        whole = np.zeros((2, len(varying)), np.float32)
        whole[:, varying] = self
        return Scaling(*whole)


def default(inputs: Inputs) -> str:
    if not inputs.image:
        return "robust"
    return "unit" if inputs.is_8bit else "standard"


def kinds(spec: Spec, inputs: Inputs) -> set[str]:
    """Those that the sweep may draw."""
    found = set(spec.space.values("scaling"))
    if {"unit", "root"} & found and not inputs.is_8bit:
        raise spec.node("params", "scaling").error(
            "`unit` and `root` are for 8-bit images, and this data is not. Use `standard`."
        )
    return found


def fit(kind: str, x: Array, rows: Array, varying: Array, is_image: bool) -> Scaling:
    """`x` has flat rows of all inputs. The result is for the `varying` ones."""
    count = int(varying.sum())
    if kind == "standard":
        mean, deviation = _moments(x, rows, together=is_image)
        return Scaling(mean[varying], 1 / deviation[varying])
    if kind == "robust":
        return _robust(x, rows, varying)
    if kind == "root":
        roots, sums, squares = np.sqrt(np.arange(256)), np.zeros(count), np.zeros(count)
        for start in range(0, len(rows), 1024):
            block = np.compress(varying, x[rows[start : start + 1024]], axis=1)
            sums += roots[block].sum(0)
            squares += block.sum(0)
        mean = sums / len(rows)
        variance = np.mean(squares / len(rows) - np.square(mean))
        return Scaling(mean.astype(np.float32), np.full(count, variance**-0.5, np.float32))
    factor = 1 / 255 if kind == "unit" else 1
    return Scaling(np.zeros(count, np.float32), np.full(count, factor, np.float32))


def _robust(x: Array, rows: Array, varying: Array) -> Scaling:
    """By median and quartiles, or by the range where the quartiles coincide."""
    offsets, spreads = [], []
    for columns in chunks(np.flatnonzero(varying), len(rows)):
        values = x[np.ix_(rows, columns)].astype(np.float32)
        low, median, high = np.quantile(
            thinned(values, ROWS_FOR_QUARTILES), (0.25, 0.5, 0.75), axis=0
        )
        offsets.append(median)
        spreads.append(np.where(high > low, high - low, np.ptp(values, axis=0) / 2))
    return Scaling(
        np.concatenate(offsets, dtype=np.float32), 1 / np.concatenate(spreads, dtype=np.float32)
    )


def _moments(x: Array, rows: Array, together: bool) -> tuple[Array, Array]:
    """Mean and deviation per input; for images, one pair for all pixels."""
    blocks = chunks(rows, x.shape[1])
    mean = np.sum([x[block].sum(0, np.float64) for block in blocks], 0) / len(rows)
    if together:
        mean[:] = mean.mean()
    centre = mean.astype(np.float32)
    squares = np.zeros_like(mean)
    for block in blocks:
        offsets = x[block] - (centre if x.dtype == np.uint8 else mean)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    if together:
        squares[:] = squares.mean()
    return centre, np.sqrt(squares / len(rows)).astype(np.float32)


def apply(kind: str, x: Tensor, offset: Tensor, factor: Tensor) -> Tensor:
    import tensorflow as tf

    x = tf.cast(x, tf.float32)
    if kind == "root":
        x = tf.raw_ops.Sqrt(x=x)
    if kind in ("standard", "root", "robust"):
        x = tf.raw_ops.Sub(x=x, y=offset)
    x = tf.raw_ops.Mul(x=x, y=factor)
    if kind == "robust":
        x = tf.maximum(tf.minimum(x, HARD_LIMIT), -HARD_LIMIT)
        x *= tf.math.rsqrt(1 + tf.square(x) * SOFT_LIMIT**-2)
    return x


def to_keras(kind: str, x: Tensor, scaling: Scaling) -> Tensor:
    import keras

    if kind == "root":
        x = keras.ops.sqrt(x)
    # Two layers, so that the offset comes off first: `x * factor - c` loses digits on large x.
    # One number is several times faster than a row of equal ones.
    offset, factor = (
        each.tolist() if np.ptp(each) else float(each[0])
        for each in (-scaling.offset, scaling.factor)
    )
    if offset:
        x = keras.layers.Rescaling(1.0, offset, name="centre")(x)
    x = keras.layers.Rescaling(factor, name="scale")(x)
    if kind == "robust":
        x = keras.ops.clip(x, -HARD_LIMIT, HARD_LIMIT)
        x *= keras.ops.rsqrt(1 + keras.ops.square(x) * SOFT_LIMIT**-2)
    return x
