"""Users' text on its way in from files and out to spreadsheets."""

import re
from pathlib import Path

from mnist_exp.errors import InputError

# In order of preference. The detector's own ranking misreads short files, valid UTF-8 included.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d*\.?\d+([eE][+-]?\d+)?")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PASSWORD = re.compile(r"(\w:/{1,2}[^\s:/@]*:)\S*@")
ABBREVIATIONS = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "roc auc": "ROC AUC", "f1": "F1"}
GUESSING = {
    "classification": "always guessing the largest class",
    "regression": "always guessing the mean",
}


def decode(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=10, enable_fallback=False)
    match = min(matches, key=lambda each: ENCODINGS.index(each.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{path}: not plain text in UTF-8, UTF-16 or Windows-1252, or it holds NUL characters. "
            "Save it as UTF-8."
        )
    return str(match)


def printable(text: str) -> str:
    """For a terminal, which would obey control characters; and with no password of a URI."""
    text = PASSWORD.sub(r"\1***@", text)
    return CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def spreadsheet_safe(cell: str) -> str:
    """Mark as text a CSV cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def show_score(score: float) -> str:
    """Four decimals, or as many as make sense for a score in a target's own units."""
    if abs(score) >= 100:
        return f"{score:,.{int(abs(score) < 1000)}f}"
    return f"{score:.4f}" if abs(score) >= 0.01 or not score else f"{score:.3g}"


def metric_words(name: str) -> str:
    words = name.removeprefix("val_").replace("_", " ")
    return ABBREVIATIONS.get(words, words)


def out_of(done: int, budget: int | None) -> str:
    """A budget that has been lowered below what is done would only puzzle."""
    return f"{done}/{budget}" if budget and done <= budget else str(done)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
