"""Standard output and error that outlive their readers."""

import errno
import io
import sys
from typing import Any, TextIO


class _Stream(io.FileIO):
    """Drops what is written once the pipe or the terminal has closed."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._closed_errors = (errno.EPIPE, errno.EIO) if self.isatty() else (errno.EPIPE,)

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in self._closed_errors:
                raise
            return len(content)


def _wrap(stream: TextIO, encoding: str) -> TextIO:
    buffer = io.BufferedWriter(_Stream(stream.fileno()))
    is_watched = stream.isatty() or stream is sys.stderr
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=is_watched)


def outlive_readers() -> None:
    """So that `mnist-exp sweep ... | head` does not cost the sweep."""
    if sys.stdout:
        sys.stdout = _wrap(sys.stdout, "utf-8")  # results are files of YAML, JSON or CSV
    if sys.stderr:
        sys.stderr = _wrap(sys.stderr, sys.stderr.encoding)
