"""A test score with its count, interval and baselines; true probabilities; one decision rule."""

import io
import json
import urllib.error
import urllib.request

import numpy as np
import pandas as pd
import pytest

from mnist_exp.commands import assessing
from mnist_exp.portable.predictor import Decision
from mnist_exp.spec.sweep import Threshold
from mnist_exp.store.records import Assessment
from mnist_exp.store.summary import spread
from mnist_exp.tasks import thresholds
from mnist_exp.tasks.catalogue import METRICS
from mnist_exp.tasks.classification import Classification
from mnist_exp.tasks.intervals import interval
from mnist_exp.tasks.regression import Regression
from mnist_exp.trainers.protocol import Leg
from tests import servers
from tests.inline import setup_of
from tests.support import free_port, logged

TASK = Classification(2, positive=1)


def rare_events(rows, seed=0, shift=-2.5):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, (2 * x[:, 0] + shift > rng.logistic(size=rows)).astype(int)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("name", METRICS)
def test_an_interval_covers_the_truth_also_where_rows_come_in_groups(name, size, monkeypatch):
    monkeypatch.setattr("mnist_exp.tasks.intervals.MOST_RESAMPLES", 40)
    rng, metric = np.random.default_rng(0), METRICS[name]

    def sample(rows):
        signal, luck = rng.normal(size=(2, rows // size)).repeat(size, axis=1)
        if metric in Regression.metrics:
            return Regression().decided(signal[:, None], Decision()), signal + luck / 2
        p = 1 / (1 + np.exp(-1.7 * signal))
        return TASK.decided(np.stack([1 - p, p], 1), Decision()), (signal + luck > 0) * 1

    truth, units = metric.value(*sample(100_000)), np.arange(200) // size
    ends = np.array([interval(metric, *sample(200), units) for _ in range(40)])
    assert ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).sum() >= 34
    assert np.mean(ends[:, 1] - ends[:, 0]) < 0.3 * size**0.5


def test_no_figure_claims_certainty():
    y = np.arange(27) % 2
    low, high = interval(
        METRICS["val_accuracy"], TASK.decided(np.eye(2)[y], Decision()), y, np.arange(27)
    )
    assert 0.85 < low < 0.89 and high == 1
    assert str(spread([0.7407, 0.7407])) == "0.7407, mean of 2 seeds (all equal)"


@pytest.mark.parametrize(
    ("score", "linear", "said"),
    [
        (0.9, 0.8, []),
        (0.9, 0.95, ["linear"]),
        (0.55, 0.4, ["by more than chance"]),
        (0.45, 0.4, ["does not beat the baseline"]),
    ],
)
def test_the_result_says_when_it_does_not_beat_a_baseline(score, linear, said):
    data = setup_of({}).data
    found = Assessment(0.5, None, (score - 0.08, score + 0.08), linear)
    warnings = list(assessing.warnings(data, METRICS["val_accuracy"], score, found))
    assert len(warnings) == len(said) and all(map(str.__contains__, warnings, said))


@pytest.mark.parametrize(
    "params",
    [
        {"class_weight": "balanced"},
        {"class_weight": "none", "label_smoothing": 0.2},
        {"loss": "mse"},
    ],
)
def test_probabilities_match_real_rates_and_the_rule_is_apart(params):
    fixed = {"hidden_sizes": [8], "learning_rate": 0.02, "epochs": 6}
    setup = setup_of({"params": fixed | params}, (rare_events(3000), rare_events(20_000, seed=1)))
    trainer, data, config = setup.trainer, setup.data, setup.spec.space.only()
    report, state = trainer.run_leg(Leg(config, 0, trainer.plan(config).steps), None)
    p = trainer.test_predictions(config, trainer.save(config, state), report.outcome.calibration)
    y = data.y[data.splits.test]
    assert p[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    labels = data.task.decided(p, report.outcome.decision).labels
    assert setup.spec.metric == "val_balanced_accuracy" and labels[y == 1].mean() > 0.7
    assert (labels == (p[:, 1] > data.y[data.splits.train].mean())).all()


def test_a_handful_of_rows_is_not_given_the_weight_of_a_class():
    x, y = rare_events(1500, shift=0)
    y[:8] = 2
    setup = setup_of({}, (x, y))
    assert (setup.spec.metric, setup.spec.space.only()["class_weight"]) == ("val_log_loss", "none")


def test_thresholds_give_what_was_asked():
    x, y = rare_events(2000)
    scores, is_positive = 1 / (1 + np.exp(-x[:, 0])), y == 1

    def chosen(kind, value):
        threshold, warning = thresholds.as_asked(Threshold(kind, value), scores, is_positive)
        assert not warning
        return scores >= threshold

    assert is_positive[chosen("precision", 0.8)].mean() == pytest.approx(0.81, abs=0.011)
    assert chosen("recall", 0.9)[is_positive].mean() == pytest.approx(0.905, abs=0.0051)
    assert (
        "No threshold"
        in thresholds.as_asked(Threshold("precision", 0.9), -scores + 1, is_positive)[1]
    )

    def f1(threshold):
        predicted = TASK.decided(np.stack([1 - scores, scores], 1), Decision(threshold=threshold))
        return METRICS["val_f1"].value(predicted, y)

    assert f1(thresholds.for_f1(scores, is_positive)) >= max(map(f1, np.linspace(0, 1, 101)))


def test_a_series_from_warning_to_a_served_model(project, tmp_path):
    x, y = rare_events(900, shift=-1)
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2020-01-01", periods=900).strftime("%d.%m.%Y"),
            "income": [f"{5000 + 900 * value:,.0f}".replace(",", ".") for value in x[:, 0]],
            "w": [f"{value:.2f}".replace(".", ",") for value in x[:, 1]],
            "code": np.where(x[:, 2] > 0, "01", "1"),
            "hint": 100 * y + np.arange(900) * 7 % 50,
            "label": np.array(["no", "yes"])[y],
        }
    )
    frame.to_csv(project.path / "days.csv", sep=";", index=False)
    data = {"train": "days.csv", "types": {"code": "category"}}
    project.write(data=data, trials=3, threshold={"recall": 0.9}, confirm={"top": 1, "seeds": 2})
    swept = project.run("sweep", "sweep.yaml")
    assert swept.stdout.startswith("Warning: Column `hint`") and "±" not in swept.stdout
    assert "90 rows; 95% interval" in swept.stdout and "a linear model" in swept.stdout
    project.sweep("--set", "params.epochs=8")
    summary = project.json("export", "sweep", "-o", "out")
    best, page = summary["best"], (project.path / "out/report.html").read_text()
    assert best["test_meetings"] == 2 and "has met 2 winners" in summary["warnings"][-1]
    assert best["test_interval"][0] < best["test_score"] <= best["test_interval"][1]
    assert all(part in page for part in ("`hint`", "Precision and recall per class", "Reliability"))
    (parent,) = logged(project.uri, "sweep", "sweep")
    assert "hint" in parent.data.tags["warnings"] and parent.data.metrics["test_count"] == 90
    again = project.json("train", "out/best.yaml")
    assert (again["matched"], again["model"]["threshold"]) == (True, best["threshold"])

    written = pd.read_csv(io.StringIO(project.run("predict", "out", "days.csv").stdout))
    assert ((written.p_yes >= best["threshold"]) == (written.label == "yes")).all()
    assert (written.label == frame.label)[-90:].mean() == best["test_score"]
    odd = frame.assign(code="new")
    odd.to_csv(project.path / "odd.csv", sep=";", index=False)
    assert "`code` is unknown" in project.run("predict", "out", "odd.csv", code=2).stderr
    assert "900 of 900" in project.run("predict", "out", "odd.csv", "--force").stderr

    port = free_port()
    command = ["mlflow", "models", "serve", "-m", summary["model_uri"], "--env-manager", "local"]
    with servers.mlflow_server(
        [*command, "-p", str(port)], port, tmp_path, {"MLFLOW_TRACKING_URI": project.uri}
    ) as address:

        def post(body, kind="application/json"):
            request = urllib.request.Request(
                f"{address}/invocations", body.encode(), {"Content-Type": kind}
            )
            with urllib.request.urlopen(request) as reply:
                return pd.DataFrame(json.load(reply)["predictions"])

        def as_json(rows, **more):
            return json.dumps({"dataframe_records": rows.to_dict("records"), **more})

        for served in (post(as_json(frame)), post(frame.to_csv(index=False), "text/csv")):
            pd.testing.assert_frame_equal(served, written, atol=1e-5)
        with pytest.raises(urllib.error.HTTPError) as refusal:
            post(as_json(odd))
        with refusal.value as reply:
            assert b"`code` is unknown" in reply.read()
        assert len(post(as_json(odd, params={"force": True}))) == 900
