"""Traced graphs, kept in the user's cache: tracing one takes as long as a small trial trains."""

import hashlib
import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary
from tensorflow.python.eager.context import context
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from mnist_exp import trainers
from mnist_exp.arrays import Tensor
from mnist_exp.cache import kept
from mnist_exp.trainers.tensors import LIGHT_EXECUTOR, traced

# oneDNN's product, which needs no repacked copy of its operands. TensorFlow swaps it in only
# under its default executor, and only some builds have it.
DIRECT_PRODUCT = "_MklMatMul"
HAS_DIRECT_PRODUCT = platform.machine() == "x86_64" and bool(
    get_registered_kernels_for_op(DIRECT_PRODUCT).kernel
)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def code_digest(package: Path) -> str:
    """Of all that a graph depends on, apart from its key."""
    build = f"{tf.__version__} {HAS_DIRECT_PRODUCT}".encode()
    return _digest(b"".join([build, *map(Path.read_bytes, sorted(package.rglob("*.py")))]))


# Taken as the code loads, since an upgrade may replace its files while a sweep runs.
CODE_DIGEST = code_digest(Path(trainers.__file__).parent)


class Trace(NamedTuple):
    name: str  # of the function to call
    library: bytes  # that function and those that it calls, as a `FunctionDefLibrary`
    variables: list[str]  # which it takes after its arguments
    dtype: str  # of its result


class StoredTraces:
    """For bodies that follow from their key alone, and give one tensor."""

    def __init__(self, variables: Mapping[str, tf.Variable]) -> None:
        self._variables = variables
        self._traces: dict[object, Trace] = {}

    def call(self, key: object, body: Callable[..., Tensor], *args: Any) -> Tensor:
        flat = tf.nest.flatten(args)
        key = key, flat[0].dtype  # the inputs are bytes or floats
        if key not in self._traces:
            self._traces[key] = self._load(key, body, args)
        trace = self._traces[key]
        handles = [self._variables[name].handle for name in trace.variables]
        # As an op it runs in this thread. A plain call goes to another, and so to cold caches.
        return tf.raw_ops.StatefulPartitionedCall(
            args=flat + handles,
            Tout=[trace.dtype],
            f=trace.name,
            executor_type=LIGHT_EXECUTOR,
            config_proto=context().function_call_options.config_proto_serialized,
        )[0]

    def _load(self, key: object, body: Callable[..., Tensor], args: tuple[Any, ...]) -> Trace:
        digest = _digest(repr(key).encode())
        content = kept(
            f"graphs/{CODE_DIGEST}/{digest}",
            lambda: msgspec.msgpack.encode(self._trace(f"graph_{digest}", body, args)),
        )
        trace = msgspec.msgpack.decode(content, type=Trace)
        for function in FunctionDefLibrary.FromString(trace.library).function:
            if not context().has_function(function.signature.name):
                context().add_function_def(function)
        return trace

    def _trace(self, prefix: str, body: Callable[..., Tensor], args: tuple[Any, ...]) -> Trace:
        """TensorFlow numbers its functions anew in each process, so they get `prefix` in front."""
        with tf.experimental.function_executor_type(LIGHT_EXECUTOR):  # which keeps loops whole
            concrete = traced(body, args)
        library = concrete.graph.as_graph_def().library
        library.function.append(concrete.function_def)
        for function in library.function:
            function.signature.name = prefix + function.signature.name
            for node in function.node_def:
                for attribute in node.attr.values():
                    if attribute.HasField("func"):
                        attribute.func.name = prefix + attribute.func.name
                if node.op == "MatMul" and HAS_DIRECT_PRODUCT:
                    _make_direct(node)
        names = {id(variable.handle): name for name, variable in self._variables.items()}
        return Trace(
            name=library.function[-1].signature.name,
            library=library.SerializeToString(),
            variables=[names[id(handle)] for handle in concrete.captured_inputs],
            dtype=concrete.outputs[0].dtype.name,
        )


def _make_direct(product: Any) -> None:
    product.op = DIRECT_PRODUCT
    product.attr["_kernel"].s = b"MklNameChangeOp"
