"""Run the MLflow UI on loopback for as long as the caller waits."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress

from mnist_exp.errors import Error, InputError
from mnist_exp.tracking import jobs
from mnist_exp.tracking.target import Target

DEFAULT_PORT = 5051  # macOS has 5000, and the compose server 5050
HOST = "127.0.0.1"


def choose_port(wanted: int | None) -> int:
    for port in range(DEFAULT_PORT, DEFAULT_PORT + 50) if wanted is None else [wanted]:
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(
        f"Port {wanted or DEFAULT_PORT} is busy. Give another --port, or none to take a free one."
    )


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def serve(target: Target, port: int, on_ready: Callable[[str], None]) -> None:
    with target.helper("mnist_exp.tracking.server") as helper:
        server = helper.submit(jobs.serve_ui, port)
        while not server.done() and not _is_listening(port):
            time.sleep(0.1)
        if not server.done():
            on_ready(f"http://{HOST}:{port}")
        server.result()
        raise Error(f"The MLflow server stopped. Its last output:\n{helper.output()}")
