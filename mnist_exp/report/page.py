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
from mnist_exp.report import advice, figures
from mnist_exp.spec.params import brief
from mnist_exp.store.history import History, merit, rank, standings
from mnist_exp.store.records import Links, Run, Winner
from mnist_exp.training.model import Model

TEMPLATE = Path(__file__).with_name("report.html.jinja")
CLASSES_IN_A_TABLE = 16
UNITS_SHOWN = 24


def render(history: History, model: Model | None, importance: dict[str, float]) -> str:
    sweep, run = history.sweep, history.model_run() if model else None
    summary = history.summary(Links())
    smallest = advice.smallest_within_noise(history)
    with matplotlib.rc_context(figures.STYLE):  # type: ignore[arg-type]
        charts = _charts(history, run, smallest, importance)
        errors = _errors(history, sweep.winner) if sweep.winner and sweep.winner.confusion else None
    columns, rows = tables.trial_rows(history)
    ordered = dict.fromkeys(
        r.trial for r in (*rank(history.trials()), *standings(history.trials()))
    )
    places = {trial: place for place, trial in enumerate(ordered)}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"brief": brief, "score": "{:.4f}".format, "count": "{:,}".format}
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        sweep=sweep,
        summary=summary,
        best=summary.best if run else None,
        metric=sweep.metric.removeprefix("val_").replace("_", " "),
        config=configs.best(history) if run else "",
        advice=advice.sentences(history) if run or not summary.best else [],
        charts=charts,
        smallest=smallest,
        errors=errors,
        units=_units(history, model) if model else [],
        is_softmax=bool(run and not run.params["hidden_sizes"]),
        swept=[name for name in sweep.swept if name in columns],
        rows=sorted(rows, key=lambda row: places.get(row["trial"], len(places))),
    )


def _charts(
    history: History, run: Run | None, smallest: Run | None, importance: dict[str, float]
) -> dict[str, str]:
    sweep = history.sweep
    frame = pd.DataFrame(tables.trial_rows(history)[1])
    if frame.empty:
        return {}
    frame["ended"] = [each.ended for each in history.all_trials()]
    frame["score"] = frame.score.astype(float)
    frame["is_winner"] = frame.trial == (run.trial if run else -1)
    frame = frame[frame.fits & frame.state.isin(figures.MARKS)]
    if frame.empty:
        return {}
    charts: dict[str, Figure | None] = {"progress": figures.progress(history, frame, run)}
    if importance:
        charts["importance"] = figures.importance(importance)
    if any(name in frame and frame[name].notna().any() for name in sweep.swept):
        charts["params"] = figures.params(frame, sweep.swept, sweep.metric)
        chance = 0.5 if sweep.metric == "val_roc_auc" else 1 / len(sweep.data.inputs["classes"])
        baseline = sweep.winner.baseline if sweep.winner else None
        charts["map"] = figures.rate_map(frame, baseline or chance, sweep.metric)
    if smallest and frame.weights.nunique() > 1:
        top = merit(rank(history.trials())[0])[0]
        band = top - advice.noise(history, top), top
        charts["sizes"] = figures.sizes(frame, smallest, band, sweep.metric)
    return {name: _chart(figure) for name, figure in charts.items() if figure}


def _errors(history: History, winner: Winner) -> dict[str, Any]:
    inputs = history.sweep.data.inputs
    names, counts = inputs["classes"], np.array(winner.confusion)
    wrong = counts * (1 - np.eye(len(names), dtype=int))
    pairs = zip(*np.unravel_index(np.argsort(-wrong, None, "stable")[:5], wrong.shape), strict=True)
    is_small = len(names) <= CLASSES_IN_A_TABLE
    return {
        "names": names,
        "counts": winner.confusion if is_small else None,
        "worst": max(1, int(wrong.max())),
        "chart": None if is_small else _chart(figures.confusion(counts)),
        "pairs": [(names[a], names[b], int(wrong[a, b])) for a, b in pairs if wrong[a, b]],
        "mistakes": [
            {
                "picture": _picture(np.frombuffer(each.pixels, np.uint8).reshape(inputs["image"])),
                "label": names[each.label],
                "guess": names[each.guess],
                "confidence": each.confidence,
            }
            for each in winner.mistakes
        ],
    }


def _units(history: History, model: Model) -> list[tuple[str, str]]:
    """First-layer weights as pictures: every class's, or the strongest hidden units'."""
    inputs = history.sweep.data.inputs
    if not inputs["image"]:
        return []
    kernel = model.widened(model.weights[0])
    if len(model.weights) == 2:
        shown = dict(enumerate(inputs["classes"][:100]))
    else:
        strength = np.linalg.norm(kernel, axis=0) * np.linalg.norm(model.weights[2], axis=1)
        shown = {int(unit): f"unit {unit}" for unit in np.argsort(-strength)[:UNITS_SHOWN]}
    units = []
    for unit, label in shown.items():
        weights = kernel[:, unit].reshape(inputs["image"]).mean(2)
        shades = 0.5 + 0.5 * weights / (np.abs(weights).max() or 1)
        units.append((label, _picture(matplotlib.colormaps["RdBu"](shades, bytes=True))))
    return units


def _chart(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(
        file, format="png", dpi=130, metadata={"Software": None}, pil_kwargs={"compress_level": 3}
    )
    return _data_uri(file)


def _picture(pixels: Any) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "png")
    return _data_uri(file)


def _data_uri(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
