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
from dataclasses import dataclass
from itertools import count
from multiprocessing.connection import Connection, wait
from typing import Any, Self, TypeVar

from mnist_exp import machine
from mnist_exp.errors import Error, TimedOut, WorkerLost
from mnist_exp.processes.wire import receive, send

T = TypeVar("T")
START_ATTEMPTS = 3
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # the cores are for training
BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "from mnist_exp.processes.host import main; main()"
)


@dataclass
class _Worker:
    connection: Connection
    pid: int
    number: int
    first_bytes: int | None = None  # of memory, when it was first looked at


class Pool:
    """Runs `function(shared, *args)` in child processes.

    The host imports `preload` at once, and meanwhile the packages in `hidden` seem not installed.
    """

    def __init__(
        self, size: int, preload: str, env: Mapping[str, str], hidden: Sequence[str] = ()
    ) -> None:
        self.size = size
        self._shared: Any = None
        self._arguments = [preload, *hidden]
        self._env = {**os.environ, **env}
        self._threads = ThreadPoolExecutor(size)
        self._lock = threading.Lock()
        self._closed = False
        self._workers: dict[int, _Worker] = {}  # by slot
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the pool)
        self._start_host()

    def share(self, shared: Any) -> None:
        """What jobs get from now on. No job may be under way."""
        self._shared, self._host_has_shared = shared, False
        for worker in self._workers.values():
            with suppress(OSError):  # it has died, and its next job starts another
                send(worker.connection, (None, shared))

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
        for worker in self._workers.values():
            worker.connection.close()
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
        self._host_has_shared = self._host_has_workers = False

    def _kill_host(self) -> None:
        if self._host.returncode is None:
            if self._host_has_workers:  # let it collect its workers, or they linger as zombies
                with suppress(OSError, subprocess.TimeoutExpired):
                    self._control.shutdown(socket.SHUT_RDWR)
                    self._host.wait(1)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._host.pid, signal.SIGKILL)
            self._host.wait()

    def _new_worker(self, slot: int) -> _Worker:
        with self._lock:
            for _ in range(START_ATTEMPTS):
                if self._closed:
                    raise WorkerLost("the pool is closed")
                try:
                    self._workers[slot] = self._ask_host()
                    return self._workers[slot]
                except (EOFError, ConnectionError):
                    self._kill_host()
                    self._control.close()
                    if not self._closed:
                        self._start_host()
            raise Error(f"Worker processes cannot start. Their last output:\n{self.output()}")

    def _ask_host(self) -> _Worker:
        if not self._host_has_shared:
            self._control.sendall(b"s")
            with Connection(os.dup(self._control.fileno())) as control:
                send(control, self._shared)
            self._host_has_shared = True
        taken = {worker.number for worker in list(self._workers.values())}
        number = next(number for number in count() if number not in taken)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:  # macOS drops a socket that is closed before it has arrived
                socket.send_fds(self._control, [bytes([number % 256])], [theirs.fileno()])
                self._host_has_workers = True
                if ours not in wait([ours, self._control]):  # the host only speaks by dying
                    raise EOFError
            connection = Connection(ours.detach())
        return _Worker(connection, receive(connection), number)

    def call(
        self,
        function: Callable[..., T],
        *args: Any,
        slot: int | None = None,
        seconds: float | None = None,
    ) -> T:
        """Run a job and wait for it. Each slot, or else each calling thread, has its own worker."""
        slot = threading.get_ident() if slot is None else slot
        worker = self._workers.get(slot)
        if worker is None or worker.connection.poll():  # an idle worker only speaks by dying
            self._forget(slot)
            worker = self._new_worker(slot)
        try:
            send(worker.connection, (function, args))
            if seconds is not None and not worker.connection.poll(seconds):
                self._end(slot)
                raise TimedOut
            succeeded, result = receive(worker.connection)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._forget(slot)
            raise WorkerLost("its worker died") from None
        if not succeeded:
            raise result
        return result

    def renew_if_grown(self, slot: int | None, most_bytes: int) -> None:
        """End a worker whose memory has grown by so much. A fresh one starts at once."""
        slot = threading.get_ident() if slot is None else slot
        if worker := self._workers.get(slot):
            size = machine.resident_bytes(worker.pid)
            worker.first_bytes = worker.first_bytes or size
            if size > worker.first_bytes + most_bytes:
                self._end(slot)

    def _end(self, slot: int) -> None:
        machine.kill_with_children(self._workers[slot].pid)
        self._forget(slot)

    def _forget(self, slot: int) -> None:
        if worker := self._workers.pop(slot, None):
            worker.connection.close()
