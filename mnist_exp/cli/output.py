"""Results go to stdout, as text or as one JSON object. All else goes to stderr."""

import sys
from typing import Any

from mnist_exp.text import printable

_has_result = False


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def result(as_json: bool, content: Any, text: str) -> None:
    import msgspec

    global _has_result
    _has_result = True
    print(msgspec.json.encode(content).decode() if as_json else printable(text), flush=True)


def error(message: str, code: int) -> None:
    """A result that is already out says itself that it failed."""
    note(f"Error: {message}")
    if "--json" in sys.argv[1:] and not _has_result:
        result(True, {"error": printable(message), "exit_code": code}, "")
