"""report.html: one file, with its pictures inline."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from mnist_exp.exports import configs, tables
from mnist_exp.portable.predictor import Predictor
from mnist_exp.report import advice, figures
from mnist_exp.report.ranking import Ranking
from mnist_exp.search.importance import param_importance
from mnist_exp.spec.params import brief
from mnist_exp.store.history import History, by_last_score
from mnist_exp.store.records import Links, Run
from mnist_exp.store.summary import summarise
from mnist_exp.tasks.errors import Confusion, Residuals
from mnist_exp.text import GUESSING, metric_words, show_score
from mnist_exp.trainers.catalogue import title
from mnist_exp.trainers.dense.views import unit_pictures

TEMPLATE = Path(__file__).with_name("report.html.jinja")
CLASSES_IN_A_TABLE = 16


def render(history: History, saved_model: bytes | None) -> tuple[str, dict[str, float]]:
    """The page, and the params' importance that it shows."""
    sweep, result, importance = history.sweep, history.result, param_importance(history)
    run = (
        history.model_run()
        if saved_model or result or (sweep.code and sweep.state != "failed")
        else None
    )
    summary = summarise(history, Links())
    smallest = advice.smallest_within_noise(history)
    errors = result.assessment.errors if result and result.assessment else None
    with matplotlib.rc_context(figures.STYLE):  # type: ignore[arg-type]
        charts = _charts(history, run, smallest, importance)
        if isinstance(errors, Residuals):
            charts["residuals"] = list(map(_chart, figures.residuals(errors)))
        if result and result.predictor and isinstance(errors, Confusion) and errors.reliability:
            rule = result.predictor.positive, _threshold(result.predictor)
            charts["probabilities"] = list(map(_chart, figures.probabilities(errors, *rule)))
        confusion = _confusion(history, errors) if isinstance(errors, Confusion) else None
    columns, rows = tables.trial_rows(history)
    judged = by_last_score(history.trials(), sweep.goal)
    ordered = dict.fromkeys(each.trial for each in (*history.ranked(), *judged))
    places = {trial: place for place, trial in enumerate(ordered)}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"brief": brief, "score": show_score, "count": "{:,}".format}
    html = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        sweep=sweep,
        summary=summary,
        best=summary.best if run else None,
        metric=metric_words(sweep.metric) if sweep.data else sweep.metric,
        guessing=GUESSING.get(summary.task),
        config=configs.best(history) if run else "",
        advice=advice.sentences(history) if run or not summary.best else [],
        charts=charts,
        smallest=smallest,
        column_importance=result.column_importance if result else {},
        errors=confusion,
        units=_units(history, run, saved_model) if run and saved_model and not sweep.code else [],
        title=lambda config: title(sweep.trainer, config, sweep.swept),
        swept=[name for name in map(tables.column_of, sweep.swept) if name in columns],
        rows=sorted(rows, key=lambda row: places.get(row["trial"], len(places))),
    )
    return html, importance


def _charts(
    history: History, run: Run | None, smallest: Run | None, importance: dict[str, float]
) -> dict[str, list[str]]:
    sweep, metric = history.sweep, Ranking.of(history.sweep)
    frame = pd.DataFrame(tables.trial_rows(history)[1])
    if frame.empty:
        return {}
    frame[figures.ENDED] = [each.ended for each in history.all_trials()]
    frame["score"] = frame.score.astype(float)
    frame["is_winner"] = frame.trial == (run.trial if run else -1)
    frame = frame[frame.fits & frame.state.isin(figures.MARKS)]
    if frame.empty:
        return {}
    charts = {"progress": figures.progress(history, frame, run, metric)}
    if importance:
        charts["importance"] = figures.importance(importance)
    swept = list(map(tables.column_of, sweep.swept))
    if any(name in frame and frame[name].notna().any() for name in swept):
        charts["params"] = figures.params(frame, swept, metric)
        assessment = history.result.assessment if history.result else None
        worst = max(frame.score.dropna(), key=history.badness, default=0)
        charts["map"] = figures.rate_map(
            frame, assessment.baseline if assessment else worst, metric
        )
    if smallest and frame.weights.nunique() > 1:
        best = history.ranked()[0]
        top, noise = best.score or 0, advice.noise(best)
        band = (top - noise, top) if metric.goal == "maximize" else (top, top + noise)
        charts["sizes"] = figures.sizes(frame, smallest, band, metric)
    return {name: list(map(_chart, drawn)) for name, drawn in charts.items() if drawn}


def _threshold(predictor: Predictor) -> float | None:
    """The probability of the positive class from which it is chosen, by whichever rule."""
    decision, positive = predictor.decision, predictor.positive
    if positive is None or decision.threshold is not None:
        return decision.threshold
    return decision.shares[positive] if decision.shares else 0.5


def _confusion(history: History, errors: Confusion) -> dict[str, Any]:
    assert history.sweep.data is not None
    inputs = history.sweep.data.inputs
    names, counts = inputs.classes, np.array(errors.counts)
    wrong = counts * (1 - np.eye(len(names), dtype=int))
    pairs = zip(*np.unravel_index(np.argsort(-wrong, None, "stable")[:5], wrong.shape), strict=True)
    is_small = len(names) <= CLASSES_IN_A_TABLE
    return {
        "names": names,
        "classes": [
            {
                "name": name,
                "count": int(true),
                "precision": hits / guessed if guessed else None,
                "recall": hits / true if true else None,
            }
            for name, hits, true, guessed in zip(
                names, counts.diagonal(), counts.sum(1), counts.sum(0), strict=True
            )
        ],
        "counts": errors.counts if is_small else None,
        "worst": max(1, int(wrong.max())),
        "chart": None if is_small else _chart(figures.confusion(counts)),
        "pairs": [(names[a], names[b], int(wrong[a, b])) for a, b in pairs if wrong[a, b]],
        "mistakes": [
            {
                "picture": _picture(np.frombuffer(each.pixels, np.uint8).reshape(inputs.image)),
                "label": names[each.label],
                "guess": names[each.guess],
                "confidence": each.confidence,
                "name": each.name,
            }
            for each in errors.mistakes
        ],
    }


def _units(history: History, run: Run, saved_model: bytes) -> list[tuple[str, str]]:
    sweep, units = history.sweep, []
    assert sweep.data is not None
    pictures = unit_pictures(run.config, saved_model, sweep.data.inputs)
    for label, weights in pictures.items():
        shades = 0.5 + 0.5 * weights / (np.abs(weights).max() or 1)
        units.append((label, _picture(matplotlib.colormaps["RdBu"](shades, bytes=True))))
    return units


def _chart(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(
        file, format="png", dpi=150, metadata={"Software": None}, pil_kwargs={"compress_level": 3}
    )
    return _data_uri(file)


def _picture(pixels: Any) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "png")
    return _data_uri(file)


def _data_uri(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
