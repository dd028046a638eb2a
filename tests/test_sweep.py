"""The main job through the command line."""

import csv
import json
import os
import pty
import re
import subprocess
import sys
import zipfile
from contextlib import suppress

import numpy as np
import optuna
import pytest
import yaml
from PIL import Image

from tests.support import BIN, ROOT, assert_mirrored, client, logged, python


def test_a_sweep_prints_its_winner_and_nothing_from_the_libraries(digits):
    best, lines = digits.summary["best"], digits.result.stderr.splitlines()
    assert lines[0] == f"Sweep `sweep` logs to {digits.uri}"
    assert lines[1].startswith("The task is classification")
    assert all(re.match(r"\[\d+/10 done", line) for line in lines[2:]), lines
    for part in (f"Winner: trial {best['trial']}", f"{best['test_accuracy']:.4f}"):
        assert part in digits.result.stdout
    assert "Mattered most" not in digits.result.stdout  # ten trials cannot tell
    counts = digits.summary["trials"]
    assert counts["complete"] + counts["pruned"] == 10 and counts["pruned"] > 0
    assert best["test_accuracy"] > 0.88


def test_each_trial_is_in_mlflow_under_the_documented_names(digits, tmp_path):
    assert_mirrored(digits, digits.uri, "sweep")
    mlflow, (parent,) = client(digits.uri), logged(digits.uri, "sweep", "sweep")
    for run in logged(digits.uri, "sweep", "trial"):
        tags, number = run.data.tags, run.info.run_id
        assert run.info.status == {"complete": "FINISHED", "pruned": "FINISHED"}[tags["state"]]
        assert ("pruned" in run.info.run_name) == (tags["state"] == "pruned")
        assert tags["mlflow.parentRunId"] == parent.info.run_id
        assert {"data_hash", "version.tensorflow", "mlflow.user"} <= tags.keys()
        assert {
            "learning_rate",
            "init_stddev",
            "hidden_sizes",
            "loss",
            "seed",
        } <= run.data.params.keys()
        assert "momentum" not in run.data.params
        usual = {"train_loss", "val_loss", "val_accuracy", "val_log_loss", "epoch", "score"}
        assert usual <= run.data.metrics.keys()
        assert ("val_roc_auc" in run.data.metrics) == (tags["state"] == "complete")
        epochs = mlflow.get_metric_history(number, "epoch")
        assert len(epochs) >= 4 and all(m.step == round(m.value * 3600) for m in epochs)
        assert {each.path for each in mlflow.list_artifacts(number)} == {
            "curves.png",
            "curves.csv",
            "config.yaml",
        }
    with Image.open(mlflow.download_artifacts(number, "curves.png", str(tmp_path))) as picture:
        assert picture.size == (840, 320)
    files = {each.path for each in mlflow.list_artifacts(parent.info.run_id)}
    assert {"sweep.yaml", "best.yaml", "report.html"} <= files
    curve = [m.value for m in mlflow.get_metric_history(parent.info.run_id, "best_score")]
    assert curve == sorted(curve) and curve[-1] == digits.summary["leaders"][0]["score"]


def test_only_the_confirmed_winner_meets_the_test_set(digits):
    best, confirming = digits.summary["best"], logged(digits.uri, "sweep", "confirm")
    seeds = {run.data.params["seed"] for run in confirming}
    assert (len(confirming), len(seeds)) == (4, 2)
    assert not seeds & {str(record["seed"]) for record in digits.records()}
    tested = [run for run in confirming if "test_accuracy" in run.data.metrics]
    assert {run.data.tags["trial"] for run in tested} == {str(best["trial"])}
    assert client(digits.uri).get_run(best["run_id"]).data.metrics["score"] == best["val_accuracy"]
    assert best["confirmed"]["mean"] == max(each["mean"] for each in digits.summary["finalists"])
    assert len(list(digits.store.glob("sweeps/*/weights/*"))) == 1 + 4


def test_list_status_and_export_agree(digits):
    status = digits.json("status", "sweep")
    assert digits.json("list")["sweeps"] == [status]
    assert (status["state"], status["best"]) == ("complete", digits.summary["best"])
    config = digits.run("export", "sweep").stdout
    assert config == (digits.path / "out/best.yaml").read_text()
    assert yaml.safe_load(config)["params"] == status["best"]["params"]
    assert "Did you mean `sweep`" in digits.run("status", "swep", code=2).stderr


def test_the_exported_tables_hold_every_trial(digits):
    with (digits.path / "out/trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    study = optuna.load_study(study_name="sweep", storage=f"sqlite:///{digits.path}/out/study.db")
    assert [row["state"] for row in rows] == [trial.state.name.lower() for trial in study.trials]
    best = rows[study.best_trial.number]
    assert float(best["score"]) == study.best_value
    assert float(best["learning_rate"]) == study.best_params["learning_rate"]


@pytest.mark.parametrize("workers", [1, 3])
def test_training_best_yaml_gives_the_same_weights(digits, project, workers):
    result = project.json(
        "train", digits.path / "out/best.yaml", "--workers", workers, "--seeds", workers
    )
    first, best = result["runs"][0], digits.summary["best"]
    assert result["matched"] is True
    assert (first["val_accuracy"], first["test_accuracy"]) == (
        best["val_accuracy"],
        best["test_accuracy"],
    )
    assert result["val_accuracy"] == pytest.approx(
        np.mean([r["val_accuracy"] for r in result["runs"]])
    )
    assert len(logged(project.uri, "sweep-best", "train")) == workers


def test_train_says_what_differs_and_can_leave_the_test_set_alone(digits, project):
    changed = ("--set", "data.split_seed=1", "--no-test", "-o", "model")
    result = project.json("train", digits.path / "out/best.yaml", *changed)
    assert (result["matched"], result["test_accuracy"]) == (False, None)
    assert any(line.startswith("data_hash") for line in result["differences"])
    assert "Learning curves" in (project.path / "model/report.html").read_text()


def test_the_model_works_in_plain_keras_and_in_the_registry(digits, tmp_path):
    script = """
import json, shutil, sys
sys.modules["mnist_exp"] = None
import keras, mlflow, numpy as np
folder, parent = sys.argv[1:]
data = np.load(f"{folder}/data.npz")
x, y = data["x_test"].reshape(1000, -1), data["y_test"]
p = keras.saving.load_model(f"{folder}/out/model.keras").predict(x, verbose=0)
shutil.copy(f"{folder}/mnist-exp-runs/mlflow.db", "copy.db")
mlflow.set_tracking_uri("sqlite:///copy.db")
mlflow.register_model(f"runs:/{parent}/model", "digits")
model = mlflow.pyfunc.load_model("models:/digits/1")
gap = np.abs(model.predict(x.astype("float32")).iloc[:, 1:].to_numpy() - p).max()
shape = model.metadata.signature.inputs.inputs[0].shape
print(json.dumps([(p.argmax(1) == y).mean(), float(gap), shape]))
"""
    accuracy, gap, shape = python(script, tmp_path, digits.path, digits.summary["parent_run_id"])
    assert (accuracy, shape) == (digits.summary["best"]["test_accuracy"], [-1, 784])
    assert gap < 1e-5


def test_diverged_trials_are_recorded_and_the_sweep_goes_on(project):
    params = {"optimizer": "sgd", "loss": "mse", "hidden_sizes": [8], "init_stddev": 0.1}
    project.write(params | {"learning_rate": {"choices": [1e6, 0.05]}}, sampler="grid")
    result = project.sweep()
    assert (result["trials"]["diverged"], result["trials"]["complete"]) == (1, 1)
    (run,) = [run for run in logged(project.uri, "sweep", "trial") if run.info.status == "FAILED"]
    assert run.data.tags["state"] == "diverged" and "finite" in run.data.tags["reason"]

    project.write(params | {"learning_rate": 1e6}, trials=2)
    assert "no trial completed" in project.run("sweep", "sweep.yaml", code=1).stderr
    assert "lower `learning_rate`" in project.run("train", "sweep.yaml", code=1).stderr


def test_a_timeout_ends_the_search_but_not_the_confirming(project):
    project.write(trials=None, confirm={"top": 1, "seeds": 1})
    result = project.sweep("--timeout", "1s")
    assert 0 < len(project.ended()) == len(project.records()) < 40
    assert (result["budget"], result["best"]["confirmed"]["count"]) == (None, 1)


def test_bad_input_exits_2_before_anything_is_stored(project):
    assert (
        "`params.lr`" in project.run("sweep", "quickstart", "--set", "params.lr=1", code=2).stderr
    )
    assert "Did you mean `quickstart`" in project.run("sweep", "quikstart", code=2).stderr
    assert "one config" in project.run("train", "quickstart", code=2).stderr
    assert "no such file" in project.run("sweep", "quickstart", "--data", "x.csv", code=2).stderr
    assert not project.store.exists()


@pytest.mark.extra
def test_a_recipe_lands_in_its_range(project):
    assert 0.912 < project.json("train", "softmax", "--seeds", 2)["test_accuracy"] < 0.922


def test_a_terminal_shows_a_leaderboard(project):
    ours, theirs = pty.openpty()
    command = [BIN / "mnist-exp", "sweep", "sweep.yaml", "--trials", "30", "--json"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "140"}
    with subprocess.Popen(
        command, cwd=project.path, env=env, stdout=subprocess.PIPE, stderr=theirs
    ) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
            while chunk := terminal.read(4096):
                screen += chunk
        assert json.loads(process.stdout.read())["state"] == "complete"
    for part in (b"/30 done, best 0.", b"val_accuracy", b"learning_rate"):
        assert part in screen


def test_shell_completion_offers_files_and_sweeps(digits):
    def complete(words):
        env = {"_MNIST_EXP_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": "2"}
        return digits.run(env=env).stdout.split()

    assert complete("mnist-exp sweep qu") == ["quickstart"]
    assert complete("mnist-exp sweep sw") == ["sweep.yaml"]
    assert complete("mnist-exp status s") == ["sweep"]


@pytest.mark.slow
def test_the_wheel_holds_the_data_its_credit_and_the_sweeps(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = {name.removeprefix("mnist_exp/") for name in wheel.namelist()}
    assert {"sweeps/quickstart.yaml", "sweeps/recipes/softmax.yaml"} <= names
    assert {"data/mnist/README.md", "data/mnist/train-images-idx3-ubyte.gz"} <= names
    assert "report/report.html.jinja" in names


def test_the_python_api_needs_no_main_guard_and_leaves_settings_alone(project):
    script = """
import json, logging, os, signal, sys
import numpy as np, optuna, pandas as pd
import mnist_exp

def settings():
    root = logging.getLogger()
    return [dict(os.environ), root.level, len(root.handlers), optuna.logging.get_verbosity(),
            str(signal.getsignal(signal.SIGTERM))]

with open("runs-of-the-script", "a") as file:
    file.write("x")
before, data = settings(), np.load("data.npz")
arrays = (data["x_train"], data["y_train"]), (data["x_test"], data["y_test"])
file = {"params": {"learning_rate": {"low": 1e-3, "high": 0.1}, "hidden_sizes": [8]}}
swept = mnist_exp.sweep(file, data=arrays, name="api", trials=4, quiet=True)
exported = mnist_exp.export("api", "out")
trained = mnist_exp.train("out/best.yaml", data=arrays, quiet=True)
frame = pd.DataFrame(data["x_train"]).assign(colour=np.array(["red", "blue"]).repeat(300))
table = mnist_exp.train({}, data=(frame, data["y_train"]), overrides={"params.epochs": 5})
print(json.dumps({
    "unchanged": settings() == before,
    "imported": [name for name in ("tensorflow", "mlflow", "matplotlib") if name in sys.modules],
    "trials": [swept.trials.trial.tolist(), len(swept.study.trials)],
    "scores": [swept.best.val_accuracy, exported.best.val_accuracy, trained.val_accuracy],
    "table": table.test_accuracy,
}))
"""
    result = python(script, project.path)
    assert (project.path / "runs-of-the-script").read_text() == "x"
    assert (result["unchanged"], result["imported"]) == (True, [])
    assert result["trials"] == [[0, 1, 2, 3], 4]
    assert len(set(result["scores"])) == 1
    assert result["table"] > 0.6
