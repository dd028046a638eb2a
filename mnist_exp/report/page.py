"""report.html: one file, with its pictures inline."""

import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from PIL import Image

from mnist_exp.exports import configs, tables
from mnist_exp.report import advice
from mnist_exp.report.charts import CLASSES_IN_A_TABLE, data_uri, shown_winner
from mnist_exp.report.sketch import Sketch
from mnist_exp.spec.params import brief
from mnist_exp.store.history import History, by_last_score
from mnist_exp.store.records import Links, Run
from mnist_exp.store.summary import summarise
from mnist_exp.tasks.errors import Confusion
from mnist_exp.text import GUESSING, metric_words, show_score
from mnist_exp.trainers.catalogue import title
from mnist_exp.trainers.dense.views import unit_pictures

TEMPLATE = Path(__file__).with_name("report.html.jinja")


def render(history: History, saved_model: bytes | None, sketched: Sketch) -> str:
    sweep, result, run = history.sweep, history.result, shown_winner(history, bool(saved_model))
    summary = summarise(history, Links())
    smallest = advice.smallest_within_noise(history)
    errors = result.assessment.errors if result and result.assessment else None
    confusion = _confusion(history, errors) if isinstance(errors, Confusion) else None
    columns, rows = tables.trial_rows(history)
    judged = by_last_score(history.trials(), sweep.goal)
    ordered = dict.fromkeys(each.trial for each in (*history.ranked(), *judged))
    places = {trial: place for place, trial in enumerate(ordered)}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"brief": brief, "score": show_score, "count": "{:,}".format}
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        sweep=sweep,
        summary=summary,
        best=summary.best if run else None,
        metric=metric_words(sweep.metric) if sweep.data else sweep.metric,
        guessing=GUESSING.get(summary.task),
        config=configs.best(history) if run else "",
        advice=advice.sentences(history) if run or not summary.best else [],
        charts=sketched.charts,
        smallest=smallest,
        column_importance=result.column_importance if result else {},
        errors=confusion,
        units=_units(history, run, saved_model) if run and saved_model and not sweep.code else [],
        title=lambda config: title(sweep.trainer, config, sweep.swept),
        swept=[name for name in map(tables.column_of, sweep.swept) if name in columns],
        rows=sorted(rows, key=lambda row: places.get(row["trial"], len(places))),
    )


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


def _picture(pixels: Any) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "png")
    return data_uri(file)
