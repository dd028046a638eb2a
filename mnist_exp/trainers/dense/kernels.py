"""Activations, losses and optimizers as TensorFlow kernels. The tests hold each against Keras."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from mnist_exp.arrays import Tensor
from mnist_exp.trainers.schedule import ADAM_BETAS

ops = tf.raw_ops
# (outputs, targets) -> each example's loss (batch,), and its gradient (batch, outputs)
Loss = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

ACTIVATIONS = {
    "relu": tf.nn.relu,
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "elu": tf.nn.elu,
    "gelu": lambda z: z * (0.5 + 0.5 * tf.math.erf(z * math.sqrt(0.5))),
}


def _summed(term: Callable[[Tensor, Tensor], Tensor], factor: Callable[[int], float]) -> Loss:
    """A loss that adds up a term for each output, times a factor for the number of outputs."""

    def loss(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            terms = term(outputs, targets)
        weight = tf.constant(factor(targets.shape[1]), tf.float32)
        gradient = tape.gradient(terms, outputs, ops.Fill(dims=tf.shape(terms), value=weight))
        return ops.Sum(input=terms, axis=1) * weight, gradient

    return loss


def _huber(outputs: Tensor, targets: Tensor) -> Tensor:
    distance = tf.abs(outputs - targets)
    near = tf.minimum(distance, 1.0)
    return near * (distance - 0.5 * near)


LOSSES: dict[str, Loss] = {
    # This kernel gives the gradient along with the loss.
    "cross_entropy": lambda z, y: ops.SoftmaxCrossEntropyWithLogits(features=z, labels=y),
    "mse": _summed(lambda z, y: tf.square(z - y), lambda outputs: 1 / outputs),
    "quadratic": _summed(lambda z, y: tf.square(tf.sigmoid(z) - y), lambda outputs: 0.5),
    "mae": _summed(lambda z, y: tf.abs(z - y), lambda outputs: 1 / outputs),
    "huber": _summed(_huber, lambda outputs: 1 / outputs),
}


class Optimizer(NamedTuple):
    slots: tuple[float, ...]  # the first value of each array that it keeps per weight
    update: Callable[..., Tensor]  # (weight, gradient, rate, momentum, *slots), by handle


def _adam(w: Tensor, g: Tensor, rate: Tensor, _: Tensor, m: Tensor, v: Tensor) -> Tensor:
    # Powers of 0 turn off the kernel's bias correction, which `schedule.step_sizes` has applied.
    betas = {"beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "beta1_power": 0.0, "beta2_power": 0.0}
    return ops.ResourceApplyAdam(var=w, m=m, v=v, lr=rate, epsilon=1e-7, grad=g, **betas)


OPTIMIZERS = {
    "adam": Optimizer((0.0, 0.0), _adam),
    "sgd": Optimizer(
        (), lambda w, g, rate, _: ops.ResourceApplyGradientDescent(var=w, alpha=rate, delta=g)
    ),
    "momentum": Optimizer(
        (0.0,),
        lambda w, g, rate, momentum, velocity: ops.ResourceApplyKerasMomentum(
            var=w, accum=velocity, lr=rate, grad=g, momentum=momentum
        ),
    ),
    "adagrad": Optimizer(
        (0.1,),
        lambda w, g, rate, _, total: ops.ResourceApplyAdagrad(var=w, accum=total, lr=rate, grad=g),
    ),
}
