"""An executor whose workers are forked from one host process.

The host imports the heavy library once and holds the shared data, so a worker starts at once and
shares that memory. Unlike the standard pools, it never imports the caller's script, a dead worker
fails only its own job, and every process ends when the caller does, even by `kill -9`.
"""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from mnist_exp.errors import Error, WorkerLost
from mnist_exp.processes.wire import receive, send

T = TypeVar("T")
START_ATTEMPTS = 3
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # the cores are for training
BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "from mnist_exp.processes.host import main; main()"
)


class Pool:
    """Runs `function(shared, *args)` in child processes.

    The host imports `preload` at once. To the children, the packages in `hidden` are not installed.
    """

    def __init__(
        self, size: int, preload: str, env: Mapping[str, str], hidden: Sequence[str] = ()
    ) -> None:
        self.size = size
        self.shared: Any = None
        self._arguments = [preload, *hidden]
        self._env = {**os.environ, **env}
        self._threads = ThreadPoolExecutor(size)
        self._local = threading.local()
        self._lock = threading.Lock()
        self._closed = False
        self._connections: set[Connection] = set()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the pool)
        self._start_host()

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        return self._threads.submit(self.call, function, *args)

    def close(self) -> None:
        """End every process now. Jobs under way are dropped."""
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._kill_host()
        with self._lock:
            self._kill_host()  # a thread may have been starting another
            self._control.close()
        self._threads.shutdown()
        for connection in self._connections:
            connection.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def lower_priority(self) -> None:
        """From now on, have the children give way to other processes."""
        with suppress(ProcessLookupError):  # the host has died; the next job says why
            os.setpriority(os.PRIO_PGRP, self._host.pid, os.getpriority(os.PRIO_PROCESS, 0) + 10)

    def output(self) -> str:
        """The end of what the children printed."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 1500, max(0, size - 1500))
        return tail.decode(errors="replace").strip()

    def _start_host(self) -> None:
        ours, theirs = socket.socketpair()
        path = json.dumps([str(entry) for entry in sys.path])
        with theirs:
            self._host = subprocess.Popen(
                [sys.executable, "-P", "-c", BOOT, path, *self._arguments],
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                env=self._env,
                process_group=0,  # Ctrl-C is for the caller to handle
            )
        self._control = ours
        self._host_has_shared = False

    def _kill_host(self) -> None:
        if self._host.returncode is None:
            if self._host_has_shared:  # let it collect its workers, or they linger as zombies
                with suppress(OSError, subprocess.TimeoutExpired):
                    self._control.shutdown(socket.SHUT_RDWR)
                    self._host.wait(1)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._host.pid, signal.SIGKILL)
            self._host.wait()

    def _new_worker(self) -> Connection:
        with self._lock:
            for _ in range(START_ATTEMPTS):
                if self._closed:
                    raise WorkerLost("the pool is closed")
                try:
                    return self._ask_host()
                except (EOFError, ConnectionError):
                    self._kill_host()
                    self._control.close()
                    if not self._closed:
                        self._start_host()
            raise Error(f"Worker processes cannot start. Their last output:\n{self.output()}")

    def _ask_host(self) -> Connection:
        if not self._host_has_shared:
            with Connection(os.dup(self._control.fileno())) as control:
                send(control, self.shared)
            self._host_has_shared = True
        ours, theirs = socket.socketpair()
        connection = Connection(ours.detach())
        self._connections.add(connection)
        with theirs:
            socket.send_fds(self._control, [b"w"], [theirs.fileno()])
        receive(connection)  # the worker's greeting
        return connection

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Run a job and wait for it. Each calling thread has a worker of its own."""
        connection = getattr(self._local, "connection", None)
        if connection is None or connection.poll():  # an idle worker only speaks by dying
            connection = self._local.connection = self._new_worker()
        try:
            send(connection, (function, args))
            succeeded, result = receive(connection)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._local.connection = None
            self._connections.discard(connection)
            connection.close()
            raise WorkerLost("its worker died") from None
        if not succeeded:
            raise result
        return result
