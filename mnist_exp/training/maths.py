"""Activations, losses and optimizers as TensorFlow kernels, each with its derivative.

Spelling the derivatives out makes a graph that traces several times faster than a gradient tape's
and has fewer kernels. The tests hold each of them against Keras.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from mnist_exp.training.plan import ADAM_BETAS

ops = tf.raw_ops
Tensor = Any


class Activation(NamedTuple):
    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor, Tensor], Tensor]  # (gradient, input, output)


def _normal_cdf(z: Tensor) -> Tensor:
    return 0.5 + 0.5 * tf.math.erf(z * math.sqrt(0.5))


def _gelu_backward(gradient: Tensor, z: Tensor, output: Tensor) -> Tensor:
    return gradient * (_normal_cdf(z) + z * tf.exp(-0.5 * z * z) / math.sqrt(2 * math.pi))


ACTIVATIONS = {
    "relu": Activation(tf.nn.relu, lambda g, z, a: ops.ReluGrad(gradients=g, features=a)),
    "sigmoid": Activation(tf.sigmoid, lambda g, z, a: ops.SigmoidGrad(y=a, dy=g)),
    "tanh": Activation(tf.tanh, lambda g, z, a: ops.TanhGrad(y=a, dy=g)),
    "elu": Activation(tf.nn.elu, lambda g, z, a: ops.EluGrad(gradients=g, outputs=a)),
    "gelu": Activation(lambda z: z * _normal_cdf(z), _gelu_backward),
}


def _cross_entropy(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    return ops.SoftmaxCrossEntropyWithLogits(features=outputs, labels=targets)


def _mse(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    error = ops.Sub(x=outputs, y=targets)
    loss = ops.Mean(input=ops.Square(x=error), axis=1)
    return loss, ops.Mul(x=error, y=2 / targets.shape[1])


def _quadratic(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    squashed = ops.Sigmoid(x=outputs)
    error = ops.Sub(x=squashed, y=targets)
    loss = ops.Mul(x=ops.Sum(input=ops.Square(x=error), axis=1), y=0.5)
    return loss, ops.SigmoidGrad(y=squashed, dy=error)


# (outputs, targets) -> each example's loss (batch,), and its gradient (batch, classes)
LOSSES = {"cross_entropy": _cross_entropy, "mse": _mse, "quadratic": _quadratic}


class Optimizer(NamedTuple):
    slots: tuple[float, ...]  # the first value of each array that it keeps per weight
    update: Callable[..., Tensor]  # (weight, gradient, rate, momentum, *slots), by handle


def _adam(w: Tensor, g: Tensor, rate: Tensor, _: Tensor, m: Tensor, v: Tensor) -> Tensor:
    # Powers of 0 turn off the kernel's bias correction, which `plan.step_sizes` has applied.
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
