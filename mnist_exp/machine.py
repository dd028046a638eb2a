"""What this machine offers, and what a result was made with."""

import os
import platform
import subprocess
from contextlib import suppress
from importlib.metadata import distributions, version
from pathlib import Path
from typing import NamedTuple

LIBRARIES = ("mnist-exp", "keras", "numpy", "optuna", "mlflow")
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> int:
    """Cores that affinity and the container's quota leave to this process."""
    from joblib import cpu_count

    return int(cpu_count())


def memory_bytes() -> int:
    import psutil

    limits = [Path(name).read_text().strip() for name in CGROUP_LIMITS if Path(name).exists()]
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdigit())])


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{platform.machine()} {next(names, platform.processor())}".strip()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def tensorflow_package() -> str:
    return "tensorflow-cpu" if any(distributions(name="tensorflow-cpu")) else "tensorflow"


def training_platform() -> dict[str, str]:
    """What the bits of trained weights depend on."""
    return {"processor": processor(), "tensorflow": version(tensorflow_package())}


def git_commit() -> str:
    """The commit checked out in the current folder, or nothing outside a repository."""
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True)
    except FileNotFoundError:
        return ""
    return git.stdout.decode().strip() if git.returncode == 0 else ""


class ProcessId(NamedTuple):
    host: str
    pid: int
    started: float  # tells it from a later process with that number


def this_process() -> ProcessId:
    import psutil

    return ProcessId(platform.node(), os.getpid(), psutil.Process().create_time())


def is_running(process: ProcessId) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        age = psutil.Process(process.pid).create_time() - process.started
        return process.host == platform.node() and abs(age) < 2  # the boot time is rounded
    return False


def resident_bytes(pid: int) -> int:
    import psutil

    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def kill_with_children(pid: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
