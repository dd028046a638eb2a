"""Each run's picture of its curves."""

import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from msgspec.structs import replace
from PIL import Image

from mnist_exp.report import curves
from mnist_exp.report.line_chart import BLUE, BOTTOM, HEIGHT, LEFT, RIGHT, TOP, WIDTH, Axis
from mnist_exp.trainers.reports import Point
from tests.records import history_of, load, run_of
from tests.support import SPACE

SWEEP = history_of(load({"params": SPACE}), []).sweep
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def picture(sweep, values):
    curve = [Point(n, n, float(n), 0.0, each) for n, each in enumerate(values, 1)]
    files = curves.files(sweep, replace(run_of(0, {}, 0.5), curve=curve))
    return np.array(Image.open(io.BytesIO(files["curves.png"])).convert("RGB")) / 255


def has_colour(pixels, colour):
    return (np.abs(pixels - to_rgb(colour)).max(-1) < 0.05).any()


def test_a_point_lies_where_its_axes_say():
    values = [{"train_loss": 1.0, "val_loss": v, "val_accuracy": v} for v in (0.1, 0.6)]
    pixels = picture(SWEEP, values)

    def is_drawn(panel, across, up):
        row = round(HEIGHT - BOTTOM - up * (TOP - BOTTOM))
        column = round(panel * WIDTH + LEFT + across * (RIGHT - LEFT))
        return has_colour(pixels[row - 1 : row + 2, column - 1 : column + 2], BLUE)

    assert is_drawn(0, 0.5, 0) and is_drawn(0, 1, np.log10(6))  # from 0.1 to 1, on a log scale
    assert is_drawn(1, 0.5, 0.1) and is_drawn(1, 1, 0.6)
    assert not is_drawn(1, 1, 0.4)


@given(
    st.lists(FINITE, min_size=2, max_size=4), st.sampled_from(["val_accuracy", "val_rmse", None])
)
def test_any_finite_scores_are_drawn(scores, metric):
    own = replace(SWEEP, data=None, metric="$x_{$ score")
    sweep = history_of(load({"params": SPACE}), [], metric=metric).sweep if metric else own
    names = ["train_loss", "val_loss", metric] if metric else [own.metric]
    pixels = picture(sweep, [dict.fromkeys(names, score) for score in scores])
    assert has_colour(pixels[HEIGHT - TOP - 3 :, -WIDTH:], BLUE)


def test_a_run_that_diverged_at_once_has_empty_charts():
    assert not has_colour(picture(SWEEP, [])[HEIGHT - TOP :], BLUE)


def test_ticks_are_round_and_can_be_told_apart():
    assert list(Axis(0.5, 1).ticks().values()) == ["0.5", "0.6", "0.7", "0.8", "0.9", "1"]
    assert list(Axis(0.001, 1, is_log=True).ticks().values()) == ["0.001", "0.01", "0.1", "1"]
    assert list(Axis(1000, 1000.002).ticks().values())[1] == "1000.0005"
