"""Running a user's code, and telling of its exceptions in its own terms."""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mnist_exp.errors import Error, InputError
from mnist_exp.portable import own_code
from mnist_exp.portable.own_code import Code
from mnist_exp.trainers.reports import LegReport, Point

FAULTS = (Exception, SystemExit)
PACKAGE = Path(__file__).parents[1]
OUR_FRAMES = tuple(f"{PACKAGE / name}/" for name in ("trainers", "portable", "workers"))
MOST_FRAMES, LONGEST_REASON = 20, 300


class Misuse(Exception):
    """The code ran, but gave back something that cannot be used. The message has the remedy."""


def reason(error: BaseException) -> str:
    """One line."""
    lines = [line.strip() for line in _plain(str(error)).splitlines() if line.strip()]
    if isinstance(error, Misuse):
        return lines[0]
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "OOM " in str(error):
        return "it ran out of memory"
    return f"{type(error).__name__}: {' '.join(lines[:2])}".strip(": ")[:LONGEST_REASON]


def own_traceback(error: BaseException) -> str:
    if isinstance(error, Misuse):
        return ""
    found = traceback.TracebackException.from_exception(error)
    frames = [f for f in found.stack if not f.filename.startswith((*OUR_FRAMES, "<frozen"))]
    found.stack = traceback.StackSummary.from_list(frames[:MOST_FRAMES])
    return _plain("".join(found.format())).rstrip()[-10_000:]


def failure(error: BaseException, points: list[Point], began: float) -> LegReport:
    seconds = time.perf_counter() - began
    return LegReport(points, seconds, failed=reason(error), traceback=own_traceback(error))


@contextmanager
def refused(what: str, kind: type[Error] = InputError) -> Iterator[None]:
    """Outside a trial, a fault of the user's code ends the command."""
    try:
        yield
    except Error:
        raise
    except FAULTS as error:
        raise kind(f"{what}: {reason(error)}\n{own_traceback(error)}".strip()) from None


def checked(code: Code, *arguments: str) -> Callable[..., Any]:
    """The function, if it loads and takes these arguments."""
    where = f"`{code.function}`" if code.pickled else code.reference
    with refused(f"{where} cannot be loaded"):
        function = own_code.load(code)
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        wanted = f"def {code.function}({', '.join(arguments)})"
        raise InputError(f"{where} must be a function like `{wanted}`. Change it so.") from None
    return function


def _plain(text: str) -> str:
    return text.replace("\x1b[1m", "").replace("\x1b[0m", "")  # Keras prints in bold
