"""A sweep with no file, and which columns matter."""

import numpy as np
import pandas as pd
import pytest
import yaml

import mnist_exp
from mnist_exp.commands import starting
from mnist_exp.commands.request import Request
from mnist_exp.commands.setup import set_up
from mnist_exp.trainers.dense import suggesting
from mnist_exp.trainers.dense.sizing import Shape
from tests.tables import customers


def test_a_data_path_runs_the_sweep_that_init_would_write(tmp_path):
    customers().to_csv(tmp_path / "churn.csv.gz", index=False)
    starting.write(tmp_path / "churn.yaml", str(tmp_path / "churn.csv.gz"), {}, print)
    direct, written = (
        set_up(Request.of(tmp_path / name, None, {})) for name in ("churn.csv.gz", "churn.yaml")
    )
    assert yaml.safe_load(direct.spec.as_yaml()) == yaml.safe_load(written.spec.as_yaml())
    assert (direct.spec.name, direct.spec.metric) == ("churn", "val_log_loss")
    with pytest.raises(mnist_exp.InputError, match="Give one of them"):
        Request.of(tmp_path / "churn.csv.gz", "other.csv", {})


def test_the_sweep_is_sized_to_the_data(mnist):
    def table(rows, folds):
        return suggesting.suggested(Shape(rows, rows // 4, 30, 2, False, folds, numbers=30))

    (small, many), (large, few) = table(500, 5), table(500_000, 1)
    assert many > few and int(small["batch_size"]) < int(large["batch_size"])
    pictures = set_up(Request.of(None, (mnist[0].x[:400], mnist[0].labels[:400]), {})).spec
    assert pictures.data.validation == 0.25 and "numeric_embedding" not in pictures.space.forms


def test_the_first_guesses_differ_in_params_that_a_fixed_one_switches_on():
    setup = set_up(Request.of(None, customers().rename(columns={"churn": "label"}), {}))
    guesses = setup.trainer.first_guesses(setup.spec.space)
    assert [guess["embedding_frequency"] for guess in guesses] == [0.25, 1.0, 0.06]
    assert len({guess["sparsity"] for guess in guesses}) == 3


def test_one_command_from_a_table_to_its_columns_importance(project):
    frame = customers(400).assign(noise=np.random.default_rng(0).normal(size=400))
    frame.rename(columns={"churn": "left"}).to_csv(project.path / "people.csv", index=False)
    quick = ("--label", "left", "--set", "params.epochs=12")
    swept = project.run("sweep", "people.csv", "--trials", 3, *quick)
    assert "Columns that matter most: spend, plan" in swept.stdout
    assert project.json("sweep", "people.csv", "--trials", 4)["unfit"] == 0
    assert project.json("export", "people", "-o", "out")["best"]["test_accuracy"] > 0.85
    rises = pd.read_csv(project.path / "out/importance.csv", index_col="column").importance
    assert rises["plan"] > 5 * abs(rises["noise"])
    assert "Which columns matter" in (project.path / "out/report.html").read_text()
