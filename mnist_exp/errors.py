"""The errors that users see. The type decides the exit code, and whether a sweep goes on."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The command cannot go on; the message gives the cause and the remedy."""

    exit_code = 1


class InputError(Error, ValueError):
    """A file, option or name is wrong."""

    exit_code = 2


class FileError(InputError):
    """A key of a sweep file is wrong."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class UnknownLabel(InputError):
    """A table has no one obvious label column."""

    def __init__(self, origin: str, candidates: str) -> None:
        super().__init__(
            f"{origin}: which column is the label? Candidates: {candidates}. "
            "Name it with --label NAME, or as `label` under `data` in the sweep file."
        )
        self.candidates = candidates


class TrackingError(Error):
    """MLflow did not take or give what was asked."""


class WorkerLost(Error):
    """A worker died during a job. The job may be sent again."""


class TimedOut(Error):
    """A job ran past its limit, and its worker was ended."""


def last_line(error: BaseException) -> str:
    """Of a child's traceback, that is the cause."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown word: the nearest known one, and the choice."""
    words = list(known)
    nearest = get_close_matches(word, words, n=1)
    listed = ", ".join(words[:30]) + (", ..." if len(words) > 30 else "")
    return (f"Did you mean `{nearest[0]}`? " if nearest else "") + f"Choose from: {listed}."
