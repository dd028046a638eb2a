"""Which charts a report has, and each as a picture for the page."""

import base64
import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mnist_exp.exports import tables
from mnist_exp.portable.predictor import Predictor
from mnist_exp.report import advice, figures
from mnist_exp.report.ranking import Ranking
from mnist_exp.report.sketch import Part, Sketch
from mnist_exp.search.importance import param_importance
from mnist_exp.store.history import History
from mnist_exp.store.records import Run
from mnist_exp.tasks.errors import Confusion, Residuals

CLASSES_IN_A_TABLE = 16  # more get a chart
Figures = dict[str, list[Figure]]


def sketch(part: Part, history: History, has_model: bool) -> Sketch:
    winner, metric = shown_winner(history, has_model), Ranking.of(history.sweep)
    frame = _trial_frame(history, winner)
    importance = param_importance(history) if part == "search" else {}
    with matplotlib.rc_context(figures.STYLE):  # type: ignore[arg-type]
        if part == "test":
            drawn = _of_errors(history) | _rate_map(history, frame, metric)
        elif frame.empty:
            drawn = {}
        elif part == "search":
            drawn = _of_search(history, frame, winner, metric)
            drawn["importance"] = figures.importance(importance) if importance else []
        else:
            swept = list(map(tables.column_of, history.sweep.swept))
            drawn = {"params": figures.params(frame, swept, metric)}
        charts = {name: list(map(_picture, each)) for name, each in drawn.items() if each}
    return Sketch(charts, importance)


def shown_winner(history: History, has_model: bool) -> Run | None:
    sweep = history.sweep
    is_shown = has_model or history.result or (sweep.code and sweep.state != "failed")
    return history.model_run() if is_shown else None


def _trial_frame(history: History, winner: Run | None) -> pd.DataFrame:
    """The trials that the charts show."""
    frame = pd.DataFrame(tables.trial_rows(history)[1])
    if frame.empty:
        return frame
    frame[figures.ENDED] = [each.ended for each in history.all_trials()]
    frame["score"] = frame.score.astype(float)
    frame["is_winner"] = frame.trial == (winner.trial if winner else -1)
    return frame[frame.fits & frame.state.isin(figures.MARKS)]


def _of_search(
    history: History, frame: pd.DataFrame, winner: Run | None, metric: Ranking
) -> Figures:
    drawn = {"progress": figures.progress(history, frame, winner, metric)}
    smallest = advice.smallest_within_noise(history)
    if smallest and frame.weights.nunique() > 1:
        best = history.ranked()[0]
        top, noise = best.score or 0, advice.noise(best)
        band = (top - noise, top) if metric.goal == "maximize" else (top, top + noise)
        drawn["sizes"] = figures.sizes(frame, smallest, band, metric)
    return drawn


def _rate_map(history: History, frame: pd.DataFrame, metric: Ranking) -> Figures:
    if frame.empty:
        return {}
    assessment = history.result.assessment if history.result else None
    worst = max(frame.score.dropna(), key=history.badness, default=0)
    return {"map": figures.rate_map(frame, assessment.baseline if assessment else worst, metric)}


def _of_errors(history: History) -> Figures:
    result, drawn = history.result, {}
    errors = result.assessment.errors if result and result.assessment else None
    if isinstance(errors, Residuals):
        drawn["residuals"] = figures.residuals(errors)
    if isinstance(errors, Confusion) and len(errors.counts) > CLASSES_IN_A_TABLE:
        drawn["confusion"] = [figures.confusion(np.array(errors.counts))]
    if isinstance(errors, Confusion) and errors.reliability and result and result.predictor:
        rule = result.predictor.positive, _threshold(result.predictor)
        drawn["probabilities"] = figures.probabilities(errors, *rule)
    return drawn


def _threshold(predictor: Predictor) -> float | None:
    """The probability of the positive class from which it is chosen, by whichever rule."""
    decision, positive = predictor.decision, predictor.positive
    if positive is None or decision.threshold is not None:
        return decision.threshold
    return decision.shares[positive] if decision.shares else 0.5


def _picture(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(
        file, format="png", dpi=150, metadata={"Software": None}, pil_kwargs={"compress_level": 3}
    )
    return data_uri(file)


def data_uri(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
