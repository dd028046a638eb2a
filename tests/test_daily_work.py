"""Living with sweeps: the commands around `sweep`, and what they print."""

import io
import json
import shlex
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from typer.testing import CliRunner

from mnist_exp import InputError
from mnist_exp.cli import live, text
from mnist_exp.cli.app import app
from mnist_exp.commands import starting
from mnist_exp.spec.document import Node
from mnist_exp.store.recorder import Recorder
from mnist_exp.text import printable
from mnist_exp.tracking import embedded, entries, stories
from mnist_exp.tracking.target import Target
from tests.records import history_of, load, run_of
from tests.support import SPACE, client, logged, wait_for
from tests.tables import customers


def test_a_sweep_is_detached_stopped_continued_by_name_and_deleted(project):
    assert (
        "no such file"
        in project.json("sweep", "sweep.yaml", "--detach", "--data", "gone.npz", code=2)["error"]
    )
    project.write({"epochs": 100}, trials=900, name="my sweep")
    started = project.json("sweep", "sweep.yaml", "--detach")
    try:
        assert "is running" in project.run("delete", "my sweep", "--yes", code=2).stderr
        wait_for(lambda: len(project.ended()) > 3)
    finally:
        stopped = project.run("stop", "my sweep")
    assert "sweep 'my sweep'" in stopped.stderr and "interrupted" in stopped.stdout
    assert started["log"].endswith("detached.log")
    (project.path / "sweep.yaml").unlink()
    again = project.run("sweep", "my sweep", "--trials", 3)
    assert "`trials` was 900 and is now 3" in again.stderr
    assert "of 3" not in again.stdout and "/3" not in again.stderr + project.run("list").stdout

    with (project.path / "answer").open("w+") as silence:
        project.run("delete", "my sweep", code=2, stdin=silence)
    assert project.records()
    project.run("delete", "my sweep", "--yes")
    assert not project.records() and not list(project.store.glob("artifacts/*/*/artifacts"))
    assert client(project.uri).get_experiment_by_name("my sweep") is None


def test_another_trial_is_exported_evaluated_and_listed(digits, project):
    shutil.copytree(digits.store, project.store)
    other = next(
        each
        for each in digits.summary["leaders"]
        if each["trial"] != digits.summary["best"]["trial"]
    )
    best = project.json("export", "sweep", "--trial", other["trial"], "-o", "out")["best"]
    assert (best["trial"], best["score"], best["test_meetings"]) == (
        other["trial"],
        other["score"],
        2,
    )
    status = project.json("status", "sweep")["best"]
    assert (status["trial"], status["test_meetings"]) == (digits.summary["best"]["trial"], 2)
    scores = project.json("evaluate", "out", digits.path / "data.npz")
    assert (scores["accuracy"], scores["count"]) == (best["test_accuracy"], 1000)
    rows = pd.read_csv(project.path / "out/test-predictions.csv")
    assert (rows.true == rows.label).mean() == best["test_accuracy"] and list(
        rows["index"][:2]
    ) == [0, 1]
    listed = project.run("list").stdout.splitlines()
    assert [line.split()[1] for line in listed] == ["kind", "sweep", "train"]
    assert f"{best['test_score']:.4f}" in listed[2]
    trials = pd.read_csv(project.path / "out/trials.csv", index_col="trial")
    smallest = project.json("export", "sweep", "--smallest")["best"]["trial"]
    assert trials.weights[smallest] <= trials.weights[digits.summary["leaders"][0]["trial"]]
    assert "has no trial 99" in project.run("export", "sweep", "--trial", 99, code=2).stderr


def test_a_table_with_control_characters_is_evaluated_as_it_was_tested(project):
    frame = customers(200).rename(columns={"spend": "spend\x1b[2J"})
    frame.to_csv(project.path / "churn.csv", index=False)
    (project.path / "one.yaml").write_text("{data: churn.csv, params: {hidden_sizes: []}}")
    done = project.run("train", "one.yaml", "-o", "out")
    shown = done.stdout + done.stderr + project.run("sweep", "churn.csv", "--dry-run").stdout
    assert "\x1b" not in shown and "spend\\x1b[2J" in shown
    tested = pd.read_csv(project.path / "out/test-predictions.csv")
    frame.iloc[tested.row - 2].to_csv(project.path / "tested.csv", index=False)
    found = project.json("evaluate", "out", "tested.csv")
    assert found["accuracy"] == (tested.true == tested.label).mean() and found["count"] == 20


def test_mlflow_has_sizes_the_data_and_the_models_own_facts(digits):
    trial, best = logged(digits.uri, "sweep", "trial")[0].data, digits.summary["best"]
    (width,) = json.loads(trial.params["hidden_sizes"])
    sizes = [trial.metrics[name] for name in ("depth", "widest_layer", "weights")]
    assert sizes == [1, width, 785 * width + (width + 1) * 10]
    (parent,) = logged(digits.uri, "sweep", "sweep")
    assert parent.inputs.dataset_inputs[0].dataset.name == "data.npz"
    model = client(digits.uri).get_logged_model(
        digits.summary["model_uri"].removeprefix("models:/")
    )
    assert (model.tags["trial"], float(model.params["learning_rate"])) == (
        str(best["trial"]),
        best["params"]["learning_rate"],
    )
    assert {each.key: each.value for each in model.metrics}["test_accuracy"] == best[
        "test_accuracy"
    ]


@given(st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=6))
def test_the_tables_order_is_that_of_the_scores_and_rates_keep_their_size(scores):
    sweep = history_of(load({}), []).sweep
    runs = [run_of(0, {"learning_rate": score}, score) for score in scores]
    ordered = sorted(runs, key=lambda run: stories.order(sweep, run, None))
    assert [run.score for run in ordered] == sorted(scores, reverse=True)
    shown = entries.run_params(runs[0])["learning_rate"]
    assert float(shown) == scores[0] and ("e" not in shown or not 1e-20 < abs(scores[0]) < 1)


def test_a_note_on_a_trial_outlasts_its_story():
    sweep = history_of(load({}), []).sweep
    first, second = (
        stories.of_run(sweep, run_of(4, {}, score), None, "1", "p") for score in (None, 0.5)
    )
    assert (
        stories.in_place_of_ours(f"Mine. {first} Also mine.", second)
        == f"Mine. {second} Also mine."
    )


def test_all_of_a_files_errors_come_at_once(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "trails: 3\nseed: x\nparams:\n  lr: 1\n  dropout: {low: 2, high: 3}\ndata: {folds: 0}\n"
    )
    with pytest.raises(InputError) as error:
        load(tmp_path / "s.yaml")
    assert sorted(line.split(", line ")[1][0] for line in str(error.value).splitlines()) == list(
        "12456"
    )


def test_errors_are_json_too_and_never_echo_a_password(project):
    found = project.run("list", "https://ada:hunter2@host", "--json", code=2)
    assert (
        json.loads(found.stdout)["exit_code"] == 2 and "hunter2" not in found.stdout + found.stderr
    )
    assert printable("postgresql://a:b@c@host/x \x07") == "postgresql://a:***@host/x \\x07"
    assert Target.parse("HTTP://Host:5050/Path", project.store).address == "http://host:5050/Path"


@pytest.mark.parametrize(
    "command", [each.name or each.callback.__name__ for each in app.registered_commands]
)
def test_each_help_has_an_example(command):
    assert (
        f"mnist-exp {command} "
        in CliRunner().invoke(app, [command, "--help"]).stdout.split("Example:")[1]
    )


@given(st.text(min_size=1))
def test_a_printed_command_gives_the_name_back(name):
    assert shlex.split(text.command("ui", name))[-1] == name


def test_the_live_display_fits_80_columns_and_cuts_no_number():
    ranged = {
        name: {"low": 0, "high": 0.5}
        for name in ("dropout", "input_dropout", "weight_decay", "warmup")
    }
    spec = load({"params": SPACE | ranged})
    history = history_of(spec, [run_of(0, spec.space.nearest({"learning_rate": 0.00123}), 0.9)])
    display = live.LiveProgress()
    display.console = Console(file=io.StringIO(), width=80)
    live.Progress.follow(display, Recorder(None, history.sweep, history.runs), None)
    display.console.print(display._draw())
    lines = display.console.file.getvalue().splitlines()
    assert len(lines) == 3 and "0.00123" in lines[2] and "…" not in "".join(lines)


def test_a_store_whose_default_experiment_was_purged_can_be_moved(digits, tmp_path):
    target = Target(shutil.copytree(digits.store, tmp_path / "store"))
    with closing(sqlite3.connect(target.database)) as database, database:
        database.execute("DELETE FROM experiments WHERE experiment_id = 0")
    embedded.prepare(target)
    assert all(str(tmp_path) in run.info.artifact_uri for run in logged(str(target), "sweep"))


WANDB = """
program: train.py
method: bayes
run_cap: 20
metric: {name: val_acc, goal: maximize}
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  lr: {distribution: log_uniform, min: -9.21, max: -2.303}
  batch_size: {distribution: q_log_uniform_values, q: 8, min: 32, max: 256}
  fc_layer_size: {values: [128, 256]}
  dropout: {distribution: uniform, min: 0, max: 0.5}
  optimizer: {values: [adam, lion]}
  epochs: {value: 5}
  Noise: {distribution: normal, mu: 0, sigma: 1}
  Heads: {min: 1, max: 8}
"""


def test_a_wandb_file_is_converted_for_the_network_or_for_a_function(tmp_path):
    (tmp_path / "wandb.yaml").write_text(WANDB)
    (tmp_path / "train.py").touch()
    left = starting.convert(tmp_path / "dense.yaml", tmp_path / "wandb.yaml", None, {})
    names = {each.split("`")[1].removeprefix("parameters.") for each in left}
    assert names == {"program", "batch_size.q", "optimizer", "Noise", "Heads"}
    spec = load(tmp_path / "dense.yaml")
    assert (spec.trials, spec.metric, spec.pruner, spec.min_epochs) == (
        20,
        "val_accuracy",
        "halving",
        3,
    )
    assert spec.space.values("learning_rate") == pytest.approx([1e-4, 0.1], rel=0.01)
    assert spec.space.swept == ["learning_rate", "batch_size", "hidden_sizes", "dropout"]

    own = {"objective": Node("train.py:objective", "--set")}
    assert len(starting.convert(tmp_path / "own.yaml", tmp_path / "wandb.yaml", None, own)) == 3
    file = yaml.safe_load(load(tmp_path / "own.yaml").as_yaml())
    assert file["metric"] == {"name": "val_acc", "goal": "maximize"}
    assert file["params"]["Heads"] == {"low": 1, "high": 8}
