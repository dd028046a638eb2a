"""The same steps as one TensorFlow graph for many updates, which is far faster on a CPU."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from mnist_exp.arrays import Array, Tensor
from mnist_exp.trainers.keras_model.building import Built
from mnist_exp.trainers.keras_model.loops import BatchLoop, Examples
from mnist_exp.trainers.tensors import Traces, share


class GraphLoop(BatchLoop):
    def __init__(self, built: Built, scaler: Any) -> None:
        super().__init__(built, scaler)
        if type(self.model.optimizer) is keras.optimizers.Adam and not self.model.optimizer.amsgrad:
            _fuse(self.model.optimizer)
        self._traces = Traces(is_light=built.products <= 2 * built.model.count_params())

    def train(self, examples: Examples, order: Array, batch: int, rates: Array) -> float:
        steps = tf.constant(order), tf.constant(batch), tf.constant(rates)
        return float(self._call(self._train, steps, examples))

    def evaluate(self, examples: Examples) -> tuple[Array, float]:
        raw, loss = self._call(self._evaluate, (), examples)
        return raw.numpy(), float(loss)

    def _call(self, body: Callable[..., Any], first: tuple[Tensor, ...], examples: Examples) -> Any:
        arrays = [share(each) for each in examples if each is not None]
        shapes = [[None, *each.shape[1:]] for each in arrays]

        def shaped(*tensors: Tensor) -> Any:
            given = list(map(tf.ensure_shape, tensors[len(first) :], shapes))
            return body(*tensors[: len(first)], *given, *[None] * (3 - len(given)))

        return self._traces.call((body.__name__, len(arrays)), shaped, *first, *arrays)

    def _train(self, order: Tensor, batch: Tensor, rates: Tensor, *examples: Tensor) -> Tensor:
        def step(index: Tensor) -> tuple[Tensor]:
            rows = order[index * batch : (index + 1) * batch]
            if self.sets_rate:
                self.model.optimizer.learning_rate = rates[index]
            x, y, weights = (None if each is None else tf.gather(each, rows) for each in examples)
            self.model.train_step(
                (self.scaler(tf.cast(x, tf.float32)), y, weights)[: 2 + (weights is not None)]
            )
            return (index + 1,)

        self.tracker.reset_state()
        tf.while_loop(lambda index: index < tf.size(rates), step, (0,), parallel_iterations=1)
        return self.tracker.result()


def _fuse(adam: Any) -> None:
    """One kernel in place of a dozen passes over each array. A test holds it against Keras's."""
    unfused = adam.update_step

    def update_step(gradient: Tensor, variable: Any, rate: Tensor) -> None:
        if isinstance(gradient, tf.IndexedSlices) or gradient.dtype != tf.float32:
            return unfused(gradient, variable, rate)
        index, step = adam._get_variable_index(variable), tf.cast(adam.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=adam._momentums[index].handle,
            v=adam._velocities[index].handle,
            beta1_power=tf.pow(adam.beta_1, step),
            beta2_power=tf.pow(adam.beta_2, step),
            lr=tf.cast(rate, tf.float32),
            beta1=adam.beta_1,
            beta2=adam.beta_2,
            epsilon=adam.epsilon,
            grad=gradient,
        )
        return None

    adam.update_step = update_step
