"""New rows against what training saw: a column that is unlike it would mislead in every row."""

import numpy as np

from . import CellError, values
from .cells import Table
from .predictor import CategoryColumn, DateColumn, Inputs, NumberColumn

FEWEST_ROWS = 20
USUAL_SHARE = 0.25  # of gaps or rare values in training, from which many more are no surprise
FAR = 2  # times the training range, beyond its end


def screen(table: Table, inputs: Inputs, force: bool) -> list[str]:
    """Refuses a column that is mostly unlike training. Returns notes on lesser oddities."""
    notes, problems = [], []
    for column in inputs.columns or ():
        cells = table.find(column.name)
        assert cells is not None
        if isinstance(column, CategoryColumn):
            is_empty = (cells.words == "").to_numpy()[cells.codes]
            is_unknown = values.places(cells, column) == values.UNKNOWN
            if is_unknown.any():
                example = cells.texts.iloc[cells.codes[is_unknown.argmax()]][:40] or "an empty cell"
                notes.append(
                    f"Column `{column.name}`: {is_unknown.sum():,} of {len(is_unknown):,} rows "
                    f"have an unknown value, such as `{example}`. It has a neutral effect."
                )
            found = {"unknown to the model": is_unknown & (column.other_share < USUAL_SHARE)}
        else:
            numbers = values.measurements(table, cells, column)
            is_empty, found = np.isnan(numbers), {}
            if column.low is not None and column.high is not None and column.low < column.high:
                span = f"{column.low:g} to {column.high:g}"
                shown = "" if isinstance(column, DateColumn) else f" ({span})"
                is_far = _is_far(numbers, column, may_grow=column.name == inputs.time)
                found = {f"far outside the range of training{shown}": is_far}
        if column.gap_share is not None:
            found = {"empty": is_empty & (column.gap_share < USUAL_SHARE)} | found
        for what, rows in found.items():
            if len(rows) >= FEWEST_ROWS and rows.mean() > 0.5:
                problems.append(
                    f"column `{column.name}` is {what} in {rows.mean():.0%} of the rows"
                )
                break
    if problems and not force:
        raise CellError(
            f"{table.origin}: {'; '.join(problems[:5])}. Check its units and spelling against the "
            "training data. To predict all the same, pass --force (`force` in Python and MLflow)."
        )
    return [*notes, *(f"Forced: {problem}." for problem in problems)]


def _is_far(numbers: np.ndarray, column: NumberColumn, may_grow: bool) -> np.ndarray:
    assert column.low is not None and column.high is not None
    margin = FAR * (column.high - column.low)
    is_far = numbers < column.low - margin
    if may_grow or isinstance(column, DateColumn):  # later dates are normal
        return is_far
    is_tiny = (column.low > 0) & (numbers < column.low / 20)  # as in thousands in place of units
    return is_far | is_tiny | (numbers > column.high + margin)
