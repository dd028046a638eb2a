"""Pickles between our own processes, with arrays sent as they lie in memory."""

import os
import pickle
from multiprocessing.connection import Connection
from typing import Any

MOST_BYTES = 2**30  # at a time: macOS refuses over 2 GiB


def send(connection: Connection, message: Any) -> None:
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    views = [buffer.raw() for buffer in buffers]
    connection.send((head, [view.nbytes for view in views]))
    for view in views:
        while view:
            view = view[os.write(connection.fileno(), view[:MOST_BYTES]) :]


def receive(connection: Connection) -> Any:
    head, sizes = connection.recv()
    buffers = [bytearray(size) for size in sizes]
    for buffer in buffers:
        view = memoryview(buffer)
        while view:
            if not (count := os.readv(connection.fileno(), [view[:MOST_BYTES]])):
                raise EOFError
            view = view[count:]
    return pickle.loads(head, buffers=buffers)
