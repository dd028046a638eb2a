"""Run one whole command, and watch its clock and memory."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mnist_exp.store import loading
from mnist_exp.store.folders import Store
from mnist_exp.store.records import Run

BIN = Path(sys.executable).parent
ENV = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": "", "MNIST_EXP_STORE": ""}
ENV |= {"PYTHONPATH": str(Path(__file__).parents[1]), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    started: float
    seconds: float
    largest_process: int  # peak resident bytes
    all_processes: int  # peak, with shared pages counted once


@dataclass(frozen=True)
class Memory:
    largest_process: int
    all_processes: int


def _memory(process: psutil.Popen) -> Memory:
    found = [each.memory_full_info() for each in (process, *process.children(True))]
    total = sum(getattr(size, "pss", size.rss) for size in found)
    return Memory(max(size.rss for size in found), total)


def start(command: Command, folder: Path) -> psutil.Popen:
    with (folder / "output.txt").open("a") as log:
        arguments = list(map(str, command))
        return psutil.Popen(arguments, cwd=folder, env=os.environ | ENV, stdout=log, stderr=log)


def timed(command: Command, folder: Path, until: Callable[[], bool] = bool) -> Timing:
    """The command is killed early if `until` comes true."""
    started, largest, total = time.time(), 0, 0
    process = start(command, folder)
    while True:
        with suppress(psutil.TimeoutExpired):
            code = process.wait(2)
            break
        if until():
            _kill(process)
            code = 0
            break
        with suppress(psutil.Error):
            now = _memory(process)
            largest = max(largest, now.largest_process)
            total = max(total, now.all_processes)
    if code:
        raise SystemExit(f"{command} failed:\n{(folder / 'output.txt').read_text()[-3000:]}")
    return Timing(started, time.time() - started, largest, total)


def sizes(process: psutil.Popen) -> Iterator[int]:
    """Each second until it ends, the bytes of all its processes."""
    while process.poll() is None:
        with suppress(psutil.Error):
            yield _memory(process).all_processes
        time.sleep(1)


@contextmanager
def background(command: Command, folder: Path, port: int | None = None) -> Iterator[None]:
    """A server, waited for until it listens on `port`."""
    process = start(command, folder)
    try:
        while port and process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield
    finally:
        _kill(process)


@contextmanager
def mlflow_server(folder: Path) -> Iterator[str]:
    """Gives its tracking URI."""
    port = free_port()
    command = [str(BIN / "mlflow"), "server", "--port", str(port), "--workers", "1"]
    with background(command, folder, port):
        yield f"http://127.0.0.1:{port}"


def _kill(process: psutil.Popen) -> None:
    for each in (*process.children(True), process):
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def stored_runs(folder: Path) -> list[Run]:
    sweeps = Store(folder / "mnist-exp-runs").sweep_folders()
    return [run for sweep in sweeps for run in loading.load(sweep).runs.values()]
