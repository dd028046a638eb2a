"""The far side of a pool: import once, then start a worker for each socket that arrives."""

import gc
import importlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from mnist_exp.errors import Error
from mnist_exp.processes.wire import receive, send

WORKER_NUMBER = "MNIST_EXP_WORKER"  # the variable by which workers spread over GPUs


def main() -> None:
    preload, *hidden = sys.argv[1:]
    try:
        _import_quickly(preload, hidden)
        # TensorFlow survives a fork as long as it has run nothing. macOS's libraries do not.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        requests, control, shared = socket.socket(fileno=os.dup(0)), Connection(os.dup(0)), None
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # users' code may read its input
        # A byte with a socket asks for the worker of that number; one without announces new data.
        while (request := socket.recv_fds(requests, 1, 1))[0]:
            if not request[1]:
                shared = receive(control)
                continue
            with Connection(request[1][0]) as connection:
                context.Process(target=_serve, args=(connection, shared, request[0][0])).start()
    except BaseException:
        traceback.print_exc()
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
            worker.join()
        _end_all()


def _import_quickly(module: str, hidden: list[str]) -> None:
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)  # few of a large library's functions are ever called
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # collections take a fifth of a large import, and free nothing
    importlib.import_module(module)
    gc.freeze()  # so that the workers' collections do not copy the shared pages
    gc.enable()
    for name in hidden:
        del sys.modules[name]
    sys.setdlopenflags(flags)


def _end_all() -> None:
    sys.stderr.flush()
    os.killpg(0, signal.SIGKILL)  # the pool gave the host a process group of its own


def _end_with_host() -> None:
    host = multiprocessing.parent_process()
    assert host is not None
    host.join()
    _end_all()


def _serve(connection: Connection, shared: Any, number: int) -> None:
    threading.Thread(target=_end_with_host, daemon=True).start()
    os.environ[WORKER_NUMBER] = str(number)
    send(connection, os.getpid())
    while True:
        function, args = receive(connection)
        if function is None:
            shared = args
            continue
        reply: tuple[bool, Any]
        try:
            reply = True, function(shared, *args)
        except (Error, MemoryError, OSError) as error:
            reply = False, error
        except Exception:  # a bug; libraries' own exceptions may not unpickle in the caller
            reply = False, RuntimeError(f"A worker failed:\n{traceback.format_exc()}")
        send(connection, reply)
