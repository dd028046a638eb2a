"""Metrics against scikit-learn and against repeated samples; calibration; scaled targets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mnist_exp.portable.predictor import Decision, Temperature
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.tasks.classification import Classification
from mnist_exp.tasks.regression import Regression


def classified(rng, count, classes=2, sharpness=1.0):
    """Raw outputs, and labels drawn from their softmax at that sharpness."""
    outputs = rng.normal(size=(count, classes)) * 2
    y = (outputs * sharpness + rng.gumbel(size=outputs.shape)).argmax(1).astype(np.int32)
    return outputs, y


@given(st.integers(2, 5), st.integers(0, 1000))
def test_classification_metrics_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(classes), rng.integers(classes, size=40)])
    outputs = rng.normal(size=(12, classes))[rng.integers(12, size=len(y))]  # with ties
    task = Classification(classes, 1 if classes == 2 else None)
    p = task.predictions(outputs, Temperature(1))
    scores, average = (p[:, 1], "binary") if classes == 2 else (p, "macro")
    expected = {
        "val_accuracy": metrics.accuracy_score(y, p.argmax(1)),
        "val_balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(1)),
        "val_roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr"),
        "val_log_loss": metrics.log_loss(y, p),
        "val_f1": metrics.f1_score(y, p.argmax(1), average=average),
        "val_average_precision": metrics.average_precision_score(y, scores),
    }
    p = task.decided(p, Decision())
    assert {name: METRICS[name].value(p, y) for name in expected} == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_regression_metrics_match_scikit_learn(seed):
    y, guesses = np.random.default_rng(seed).normal(50, 10, (2, 30))
    expected = {
        "val_rmse": metrics.root_mean_squared_error(y, guesses),
        "val_mae": metrics.mean_absolute_error(y, guesses),
        "val_r2": metrics.r2_score(y, guesses),
    }
    found = {
        name: METRICS[name].value(Regression().decided(guesses[:, None], Decision()), y)
        for name in expected
    }
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", METRICS)
def test_a_standard_error_is_the_spread_over_fresh_samples(name):
    rng, metric = np.random.default_rng(0), METRICS[name]

    def sample():
        if metric in Regression.metrics:
            y = rng.normal(size=400)
            return Regression().decided((0.8 * y + rng.normal(0, 0.5, 400))[:, None], Decision()), y
        outputs, y = classified(rng, 400)
        task = Classification(2, 1)
        return task.decided(task.predictions(outputs, Temperature(1)), Decision()), y

    samples = [sample() for _ in range(300)]
    errors = [metric.standard_error(*each) for each in samples[:20]]
    assert np.mean(errors) == pytest.approx(np.std([metric.value(*s) for s in samples]), rel=0.25)


@pytest.mark.parametrize("kind", ["temperature", "rates"])
@pytest.mark.parametrize("scale", [1e-4, 0.1, 1, 300])
def test_calibration_finds_the_true_temperature_at_any_scale(scale, kind):
    outputs, y = classified(np.random.default_rng(1), 20_000, classes=4, sharpness=0.5)
    shifts = np.array([3, 0, -1, -2]) * (kind == "rates")
    config = {"calibration": kind, "class_weight": "none"}
    found = Classification(4).calibrate(config, (outputs + 2 * shifts) * scale, y, y)
    assert (found.offsets or [0] * 4) == pytest.approx(-shifts, abs=0.1)
    assert found.temperature == pytest.approx(2 * scale, rel=0.04)


@pytest.mark.parametrize("kind", ["standard", "log"])
@pytest.mark.parametrize("offset", [0, -50, 1e9])
def test_targets_come_back_in_their_own_units(kind, offset):
    y = np.random.default_rng(0).lognormal(3, 1, 500) + offset
    task, config = Regression(), {"target_scaling": kind, "loss": "mse"}
    outputs = task.targets(config, y, np.arange(500)).table
    assert [outputs.mean(), outputs.std()] == pytest.approx([0, 1], abs=1e-3)
    back = task.predictions(outputs, task.calibrate(config, outputs, y, y))
    np.testing.assert_allclose(back[:, 0], y, atol=1e-3, rtol=0)


def test_a_logarithm_is_the_default_for_a_long_tail_only_and_keeps_the_mean():
    rng, task = np.random.default_rng(0), Regression()
    prices, heights = rng.lognormal(10, 1, 20_000), rng.normal(170, 10, 1000)
    claims = prices * (rng.random(20_000) < 0.3)
    kinds = [task.defaults(y, task.smooth, 1)["target_scaling"] for y in (prices, heights, claims)]
    assert kinds == ["log", "standard", "standard"]
    knows_nothing = np.zeros((20_000, 1), np.float32)
    for loss, centre in (("mse", prices.mean()), ("mae", np.median(prices))):
        scale = task.calibrate(
            {"target_scaling": "log", "loss": loss}, knows_nothing, prices, prices
        )
        assert task.predictions(knows_nothing, scale)[0, 0] == pytest.approx(centre, rel=0.02)
    assert task.predictions(knows_nothing + 99, scale).max() < 1.3 * prices.max()
