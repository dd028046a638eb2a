"""The trials as rows."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mnist_exp.spec.params import show
from mnist_exp.store.history import History
from mnist_exp.text import spreadsheet_safe
from mnist_exp.trainers.catalogue import PARAMS

FIRST_COLUMNS = ("trial", "state", "score")
LAST_COLUMNS = ("seconds", "seed", "weights", "fits", "reason")


def column_of(param: str) -> str:
    """A user's own param may have any name, one of ours too."""
    return f"params.{param}" if param in (*FIRST_COLUMNS, *LAST_COLUMNS) else param


def trial_rows(history: History) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a row per trial. A param with no effect on a trial is None there."""
    trials, unfit = history.all_trials(), set(history.sweep.unfit)
    used = dict.fromkeys(name for run in trials for name in run.params)
    names = list(dict.fromkeys([*(n for n in PARAMS[history.sweep.trainer] if n in used), *used]))
    columns = [*FIRST_COLUMNS, *map(column_of, names), *LAST_COLUMNS]
    configs = [run.config for run in trials]
    rows = [
        {"trial": run.trial, "state": run.state, "score": run.score}
        | {column_of(name): config.get(name) for name in names}
        | {"seconds": round(run.seconds, 3), "seed": run.seed, "weights": run.size}
        | {"fits": run.trial not in unfit, "reason": run.reason}
        for run, config in zip(trials, configs, strict=True)
    ]
    return columns, rows


def write_csv(file: Any, rows: Iterable[Sequence[str]]) -> None:
    write_safe_cells(file, (map(spreadsheet_safe, row) for row in rows))


def write_safe_cells(file: Any, rows: Iterable[Iterable[Any]]) -> None:
    """Only for cells that are numbers, or have been through `spreadsheet_safe`."""
    csv.writer(file, lineterminator="\n").writerows(rows)


def importance_csv(rises: Mapping[str, float]) -> bytes:
    file = io.StringIO()
    write_csv(file, [("column", "importance"), *((name, f"{v:.6g}") for name, v in rises.items())])
    return file.getvalue().encode()


def trials_csv(history: History) -> bytes:
    columns, rows = trial_rows(history)
    file = io.StringIO()
    cells = (["" if value is None else show(value) for value in row.values()] for row in rows)
    write_csv(file, [columns, *cells])
    return file.getvalue().encode()
