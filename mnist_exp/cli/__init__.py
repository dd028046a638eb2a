"""The command line: arguments in, text out. Heavy libraries are imported inside the commands."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys

from mnist_exp.cli import output
from mnist_exp.cli.streams import outlive_readers
from mnist_exp.errors import Error

INTERRUPTED = 130
REMEDIES = dict.fromkeys(
    (errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
    "The disk is full. What had finished is safe: free some space and run the same command.",
)


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _hang_up(*_: object) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the shell and the kernel each send one
    raise KeyboardInterrupt


def main() -> None:
    # Collections find next to nothing during imports, and nothing that matters at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from typer.exceptions import TyperException

    from mnist_exp.cli.app import app

    outlive_readers()
    logging.disable()  # Dask logs tracebacks of failures that we name ourselves
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    try:
        sys.exit(app(prog_name="mnist-exp", standalone_mode=False) or 0)
    except TyperException as error:
        if len(sys.argv) == 1:  # the message is the help
            output.note(error.format_message())
            sys.exit(error.exit_code)
        _fail(f"{error.format_message()} See --help.", error.exit_code)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Error as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("Out of memory. Use less data, fewer --workers, or a larger machine.", 1)
    except OSError as error:
        is_bad_path = error.errno in (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.EISDIR)
        remedy = REMEDIES.get(error.errno or 0, "Check the path and its permissions.")
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}. {remedy}", 2 if is_bad_path else 1)


def _fail(message: str, code: int) -> None:
    output.error(message, code)
    sys.exit(code)
