"""Regression, from a file to predictions."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import mnist_exp
from mnist_exp.data.prepare import prepare
from mnist_exp.spec.sweep import DataSpec
from tests.inline import setup_of
from tests.support import client, logged, python


def houses(count=1200, seed=0):
    """Prices over three orders of magnitude, with a tenth of noise."""
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(20, 300, count), rng.uniform(0, 80, count)
    town = rng.choice(["north", "south", "coast"], count)
    logs = 9 + area / 60 - age / 50 + (town == "coast") + rng.normal(0, 0.1, count)
    columns = {"area": area.round(1), "age": age.round(1), "town": town}
    return pd.DataFrame(columns | {"price": np.exp(logs).round()})


@pytest.mark.extra
def test_skewed_prices_from_init_to_every_way_of_predicting(project):
    houses().to_csv(project.path / "houses.csv", index=False)
    new = houses(300, seed=1)
    new.drop(columns="price").to_csv(project.path / "new.csv", index=False)
    started = project.run("init", "houses.yaml", "--data", "houses.csv", "--label", "price")
    assert "The task is regression" in started.stderr
    assert "label_smoothing" not in (project.path / "houses.yaml").read_text()
    swept = project.run(
        "sweep",
        "houses.yaml",
        "--trials",
        6,
        "--set",
        "confirm.seeds=1",
        "--set",
        "params.epochs=18",
    )
    assert "test RMSE" in swept.stdout and "guessing the mean" in swept.stdout

    summary = project.json("export", "houses", "-o", "out")
    best, leaders = summary["best"], [each["score"] for each in summary["leaders"]]
    assert (summary["metric"], best["val_accuracy"]) == ("val_rmse", None)
    assert leaders == sorted(leaders) and leaders[0] > 1000
    assert best["test_score"] == best["scores"]["test_rmse"] < best["test_baseline"] / 3
    assert "Predicted against true" in (project.path / "out/report.html").read_text()
    for run in logged(project.uri, "houses", "trial"):
        assert {"val_rmse", "val_mae", "val_r2"} <= run.data.metrics.keys()
        assert len(client(project.uri).list_artifacts(run.info.run_id)) == 3

    written = pd.read_csv(io.StringIO(project.run("predict", "out", "new.csv").stdout))
    assert list(written) == ["prediction"]
    errors = (written.prediction / new.price - 1).abs()
    assert errors.median() < 0.1 and errors[new.price < new.price.quantile(0.2)].median() < 0.15
    loaded = mnist_exp.load(project.path / "out").predict(new)
    np.testing.assert_allclose(loaded.prediction, written.prediction, rtol=1e-6)
    script = """
import json, sys
sys.modules["mnist_exp"] = None
import mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
print(json.dumps(model.predict(pd.read_csv("new.csv")).prediction.tolist()))
"""
    env = {"MLFLOW_TRACKING_URI": project.uri}
    served = python(script, project.path, summary["model_uri"], env=env)
    np.testing.assert_allclose(served, written.prediction, rtol=1e-6)

    again = project.json("train", "out/best.yaml")
    assert (again["matched"], again["test_score"]) == (True, best["test_score"])
    assert json.loads((project.path / "out/inputs.json").read_text())["format"] == 2


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (RNG.normal(size=300), "regression"),
        (RNG.integers(10_000, size=300), "regression"),
        (np.repeat(np.arange(9), [40, 80, 80, 50, 30, 12, 5, 2, 1]), "regression"),
        (RNG.integers(3, 9, size=300), "classification"),
        (RNG.choice([0.5, 1.5, 2.5], 300), "classification"),
        (np.arange(300) % 60, "classification"),
        (RNG.choice(["a", "b"], 300), "classification"),
    ],
)
def test_the_task_follows_from_the_labels_and_is_announced(labels, task):
    prepared = prepare(DataSpec(), (RNG.normal(size=(300, 3)), labels))
    assert prepared.dataset.inputs.task == task
    assert f"The task is {task}" in prepared.notes[0]


def test_targets_are_read_as_people_write_numbers(tmp_path):
    frame, path = houses(200), tmp_path / "houses.csv"
    for prices, options in (
        (frame.price.map("${:,.2f}".format), {}),
        (frame.price.map("{:.2f}".format).str.replace(".", ","), {"sep": ";", "decimal": ","}),
    ):
        frame.assign(price=prices).to_csv(path, index=False, **options)
        assert list(prepare(DataSpec(str(path), label="price")).dataset.y) == list(frame.price)
    frame.astype(object).replace(frame.price[4], "sold").to_csv(path, index=False)
    with pytest.raises(
        mnist_exp.InputError, match=r"row 6, column `price`: `sold` is not a number"
    ):
        prepare(DataSpec(str(path), label="price"))


def test_a_count_amid_measurements_is_not_taken_for_the_label(tmp_path):
    frame = houses(200).assign(town=RNG.choice([3, 7, 28], 200))
    frame.to_csv(tmp_path / "houses.csv", index=False)
    with pytest.raises(mnist_exp.InputError, match=r"which column .*`price`"):
        prepare(DataSpec(str(tmp_path / "houses.csv")))


def test_what_belongs_to_the_other_task_is_left_out_or_refused():
    arrays = RNG.normal(size=(100, 3)), RNG.normal(size=100)
    setup = setup_of("quickstart", arrays)
    assert setup.spec.space.values("loss") == ["mse"] and "cross_entropy" in setup.notes[-1]
    for file, message in (
        ({"params": {"loss": "quadratic"}}, "no loss for regression"),
        ({"metric": "val_accuracy"}, "cannot score regression.*val_rmse"),
        ({"metric": "val_rsme"}, "Did you mean `val_rmse`"),
        ({"data": {"task": "classification"}}, "too many classes"),
    ):
        with pytest.raises(mnist_exp.InputError, match=message):
            setup_of(file, arrays)
    whole = arrays[0], np.arange(100) % 5
    assert setup_of({"data": {"task": "regression"}}, whole).spec.metric == "val_rmse"
