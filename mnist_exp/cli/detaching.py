"""Run the same command in the background."""

import os
import subprocess
import sys
import time
from pathlib import Path

from mnist_exp.errors import Error
from mnist_exp.store.folders import Store, SweepFolder

LOG = "detached.log"


def start(store: Store, name: str) -> tuple[int, Path]:
    """Returns its process id and its log, once it trains. An error before that is ours too."""
    folder = store.sweep_folder(name)
    arguments = [word for word in sys.argv[1:] if word not in ("--detach", "--json")]
    store.path.mkdir(parents=True, exist_ok=True)
    path = store.path / f"{LOG}.{os.getpid()}"  # until it has started, the log may be another's
    try:
        with path.open("w") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "mnist_exp", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        _wait_for_start(child, folder)
        said = path.read_text(errors="replace")
        if child.returncode:
            error = Error(f"\n{said}".split("\nError: ", 1)[-1].strip())
            error.exit_code = max(child.returncode, 1)
            raise error
        print(said, end="", file=sys.stderr)
        return child.pid, path.replace(folder.path / LOG)
    finally:
        path.unlink(missing_ok=True)


def _wait_for_start(child: subprocess.Popen[bytes], folder: SweepFolder) -> None:
    try:
        while child.poll() is None and not ((owner := folder.owner()) and owner.pid == child.pid):
            time.sleep(0.05)
    except KeyboardInterrupt:
        child.terminate()
        raise
