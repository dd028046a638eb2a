"""Handing arrays to TensorFlow, and calling traced functions at the least cost."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from mnist_exp.arrays import Array, Tensor, aligned

# The default executor spends longer on scheduling than a small layer does on its sums.
LIGHT_EXECUTOR = "SINGLE_THREADED_EXECUTOR"

# Looking for rewrites doubles a trace's cost, and finds none that makes a step faster.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


def share(array: Array) -> Tensor:
    """A tensor on the array's own memory."""
    if not array.size:
        return tf.constant(array)
    return tf.experimental.dlpack.from_dlpack(aligned(array).__dlpack__())


def traced(body: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """A concrete function that takes `args` as a flat list, with no fixed shapes."""
    specs = [tf.TensorSpec([None] * len(t.shape), t.dtype) for t in tf.nest.flatten(args)]
    layout = tf.nest.map_structure(lambda _: 0, args)
    function = tf.function(
        lambda *tensors: body(*tf.nest.pack_sequence_as(layout, list(tensors))), autograph=False
    )
    return function.get_concrete_function(*specs)


class Traces:
    """Each function is traced once for its key."""

    def __init__(self, is_light: bool) -> None:
        # Only under the default executor does a loop get oneDNN's twice as fast convolutions.
        self._executor = LIGHT_EXECUTOR if is_light else "DEFAULT"
        self._traces: dict[object, Any] = {}

    def call(self, key: object, body: Callable[..., Any], *args: Any) -> Any:
        flat = tf.nest.flatten(args)
        key = key, flat[0].dtype  # the inputs are bytes or floats
        with tf.experimental.function_executor_type(self._executor):
            if key not in self._traces:
                self._traces[key] = traced(body, args)
            # The public call checks each argument against its spec, for as long as a small epoch.
            trace = self._traces[key]
            return trace._call_flat(flat, trace.captured_inputs)
