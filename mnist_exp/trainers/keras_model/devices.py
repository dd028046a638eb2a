"""Where a worker trains. Nothing here runs in the host, so no fork comes after CUDA has started."""

import os
from typing import Any

import keras

from mnist_exp.processes.host import WORKER_NUMBER


def gpu_count() -> int:
    try:
        return len(keras.distribution.list_devices("gpu"))
    except RuntimeError:  # JAX's way to say that it has none
        return 0


def scope(uses_gpu: bool) -> Any:
    """A context in which Keras computes on this worker's own device."""
    if not uses_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # before CUDA starts, this spares its memory
    count = gpu_count() if uses_gpu else 0
    number = int(os.environ.get(WORKER_NUMBER, 0))
    return keras.device(f"gpu:{number % count}" if count else "cpu:0")
