"""Learned features of a table's numbers and categories, ahead of the first dense layer."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mnist_exp.arrays import Array, Tensor
from mnist_exp.portable.predictor import CategoryColumn
from mnist_exp.spec.params import Config

if TYPE_CHECKING:
    from mnist_exp.data.dataset import Dataset

Span = tuple[int, int]  # a start and a stop

COSINES = 16
MANY_CATEGORIES = 20  # from so many on, a column's values can be embedded


class InputKinds(NamedTuple):
    """What can be embedded, by place among the inputs that vary."""

    numbers: tuple[int, ...] = ()  # the inputs with more than two values
    categories: tuple[Span, ...] = ()  # the one-hot inputs of each column with many values

    @classmethod
    def of(cls, data: "Dataset") -> "InputKinds":
        if data.inputs.image:
            return cls()
        before, inputs, spans = np.append(0, np.cumsum(data.varying)), data.inputs_by_column(), []
        for column in data.inputs.columns or ():
            start, stop = before[inputs[column.name][0]], before[inputs[column.name][-1] + 1]
            if isinstance(column, CategoryColumn) and stop - start >= MANY_CATEGORIES:
                spans.append((int(start), int(stop)))
        return cls(data.numbers, tuple(spans))


class Periodic(NamedTuple):
    """A few learned features of each number, from cosines of it (Gorishniy et al., 2022).

    They let a network bend sharply at any value, as a tree does.
    """

    numbers: tuple[int, ...]  # the inputs that it embeds
    waves: str = "embedding/waves"  # (numbers, cosines, 2): frequency and phase
    mix: str = "embedding/mix"  # (numbers, features, cosines)

    def init(self, config: Config, rng: np.random.Generator) -> dict[str, Array]:
        shape = len(self.numbers), COSINES
        frequencies = rng.normal(0, 2 * np.pi * config["embedding_frequency"], shape)
        waves = np.stack([frequencies, rng.uniform(-np.pi, np.pi, shape)], axis=-1)
        mix = rng.uniform(-1, 1, (len(self.numbers), config["numeric_embedding"], COSINES))
        return {
            self.waves: waves.astype(np.float32),
            self.mix: (mix / math.sqrt(COSINES)).astype(np.float32),
        }

    def apply(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        """With the batch as the last axis, where products are much faster than broadcasts."""
        import tensorflow as tf

        product = tf.raw_ops.BatchMatMul
        numbers = tf.gather(tf.linalg.matrix_transpose(x), self.numbers, axis=len(x.shape) - 2)
        angles = product(x=weights[self.waves], y=tf.stack([numbers, tf.ones_like(numbers)], -2))
        features = product(x=weights[self.mix], y=tf.cos(angles))
        shape = tf.shape(x)
        rows = tf.reshape(features, [*([shape[0]] if len(x.shape) == 3 else []), -1, shape[-2]])
        return tf.concat([x, tf.linalg.matrix_transpose(rows)], -1)

    def to_keras(self, weights: Mapping[str, Array], x: Tensor, numbers: list[int]) -> Tensor:
        """`numbers` are their places in `x`, which has the constant inputs too."""
        from keras import layers, ops

        count, features, _ = weights[self.mix].shape
        zeros = {"kernel_initializer": "zeros"}
        waves = layers.EinsumDense("bn,nc->bnc", (count, COSINES), bias_axes="nc", **zeros)
        mix = layers.EinsumDense("bnc,nfc->bnf", (count, features), **zeros)
        embedded = mix(ops.cos(waves(ops.take(x, numbers, axis=1))))
        waves.set_weights([weights[self.waves][..., 0], weights[self.waves][..., 1]])
        mix.set_weights([weights[self.mix]])
        return layers.Concatenate()([x, layers.Flatten()(embedded)])


class Lookup(NamedTuple):
    """A few learned features of each category, in place of its column's one-hot inputs.

    Rare values then share what the network knows of those that are like them.
    """

    spans: tuple[Span, ...]

    @property
    def tables(self) -> list[str]:
        """Each is (values, features)."""
        return [f"embedding/categories_{start}" for start, _ in self.spans]

    @property
    def values(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def init(self, config: Config, rng: np.random.Generator) -> dict[str, Array]:
        shapes = [(stop - start, config["category_embedding"]) for start, stop in self.spans]
        tables = (rng.normal(0, 0.05, shape).astype(np.float32) for shape in shapes)
        return dict(zip(self.tables, tables, strict=True))

    def apply(self, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
        import tensorflow as tf

        edges = np.diff([0, *(edge for span in self.spans for edge in span)]).tolist()
        pieces = tf.split(x, [*edges, -1], axis=-1)
        pieces[1::2] = [p @ weights[t] for p, t in zip(pieces[1::2], self.tables, strict=True)]
        return tf.concat(pieces, -1)

    def unfolded(self, weights: Mapping[str, Array], kernel: Array) -> Array:
        """The first kernel as it would be on the one-hot inputs themselves."""
        for (start, _), name in zip(self.spans, self.tables, strict=True):
            stop = start + weights[name].shape[1]
            rows = weights[name] @ kernel[start:stop]
            kernel = np.concatenate([kernel[:start], rows, kernel[stop:]])
        return kernel
