"""Sweeping any function."""

import json
from pathlib import Path

import pandas as pd
import yaml

from mnist_exp.spec import code
from mnist_exp.spec.document import Node
from mnist_exp.trainers.objective.trainer import ObjectiveTrainer
from mnist_exp.trainers.protocol import Leg
from tests.support import client, logged, python

FIT = """
import pathlib, sys, time
from shapes import bowl

pathlib.Path("was-run").touch()


def objective(params, seed):
    assert "tensorflow" not in sys.modules
    print("x is", params["X"])
    if params["seed"] == "raise":
        return {}["no such key"]
    if params["seed"] == "hang":
        time.sleep(600)
    for epoch in range(1, 11):
        yield {"Error": bowl(params["X"]) + 1 / epoch + seed % 7 / 1e3, "train/loss": 1 / epoch}
"""
FILE = {
    "objective": "fit.py:objective",
    "metric": {"name": "Error", "goal": "minimize"},
    "trials": 24,
    "trial_timeout": "3s",
    "start_from": [{"seed": "raise"}, {"seed": "hang"}],
    "params": {
        "X": {"low": -5.0, "high": 5.0},
        "seed": {"choices": ["a", "b", "c", "raise", "hang"]},
    },
}


def test_a_function_is_swept_with_care_from_start_to_export(project):
    (project.path / "fit.py").write_text(FIT)
    (project.path / "shapes.py").write_text("def bowl(x):\n    return (x - 2) ** 2 - 5\n")
    (project.path / "sweep.yaml").write_text(yaml.safe_dump(FILE))
    process = project.start("sweep", "sweep.yaml", "--workers", 2, "--json")
    assert process.wait(120) == 0, process.err()
    summary, errors = json.loads(process.out()), process.err()
    assert 'fit.py", line 12, in objective' in errors and "mnist_exp/" not in errors
    runs, best = project.records(), summary["best"]
    assert [run["reason"] for run in runs[:2]] == [
        "KeyError: 'no such key'",
        "it ran past `trial_timeout`",
    ]
    assert abs(best["params"]["X"] - 2) < 1 and best["confirmed"] and len(summary["finalists"]) > 1
    assert best["score"] < -3.8 and best["test_score"] is None and summary["task"] == "objective"
    lengths = {
        state: {len(r["curve"]) for r in runs if r["state"] == state}
        for state in ("pruned", "complete")
    }
    assert 1 in lengths["pruned"] <= {1, 3, 9} and lengths["complete"] == {10}

    mlflow = client(project.uri)
    trials = {int(run.data.tags["trial"]): run for run in logged(project.uri, "sweep", "trial")}
    log = mlflow.download_artifacts(trials[1].info.run_id, "log.txt", str(project.path))
    assert Path(log).read_text().startswith("x is")  # even of a worker that had to be ended
    assert len(mlflow.get_metric_history(best["run_id"], "train_loss")) == 10
    copies = mlflow.list_artifacts(summary["parent_run_id"], "code")
    assert {each.path for each in copies} == {"code/fit.py", "code/shapes.py"}

    (project.path / "was-run").unlink()
    project.run("list")
    project.run("export", "sweep", "-o", "out")
    assert not (project.path / "was-run").exists()
    assert "The winner: trial" in (project.path / "out/report.html").read_text()
    assert {"X", "params.seed", "seed"} <= set(pd.read_csv(project.path / "out/trials.csv"))

    (project.path / "shapes.py").write_text("def bowl(x):\n    return (2 - x) ** 2 - 5\n")
    assert "--accept-code-change" in project.run("sweep", "sweep.yaml", code=2).stderr
    assert project.json("train", "out/best.yaml")["matched"]  # with its own copy of the code
    (project.path / "fit.py").write_text(FIT.replace('params["seed"] ==', "0 =="))
    assert project.sweep("--accept-code-change")["trials"]["failed"] == 0


def test_code_that_cannot_load_is_refused_before_any_trial(project):
    (project.path / "sweep.yaml").write_text("objective: fit.py:objective")
    for source, message in (
        ("import no_such_package", "ModuleNotFoundError"),
        ("def objective(trial): ...", "def objective(params, seed)"),
    ):
        (project.path / "fit.py").write_text(source)
        process = project.start("sweep", "sweep.yaml")
        assert process.wait(60) == 2 and message in process.err()
    assert not project.records()


def test_a_function_from_a_script(project):
    script = """
import json, mnist_exp
TOP = 7
def height(params, seed):
    return {"score": TOP - abs(params["n"] - 3), "note": "text is left out"}
file = {"metric": {"name": "score", "goal": "maximize"}, "params": {"n": {"low": 0, "high": 5}}}
result = mnist_exp.sweep(file, objective=height, trials=6)
TOP = 8
try:
    mnist_exp.sweep(file, objective=height, trials=7)
except mnist_exp.InputError as error:
    print(json.dumps([result.best.params, result.best.score, len(result.study.trials), str(error)]))
"""
    *found, refusal = python(script, project.path)
    assert found == [{"n": 3}, 7, 6] and "its code changed" in refusal


def trainer_of(tmp_path, body):
    (tmp_path / "legs.py").write_text(f"def f(params, seed):\n    {body}\n")
    return ObjectiveTrainer(code.read(Node("legs.py:f", ""), tmp_path), "value", "minimize")


def test_a_run_whose_worker_was_lost_catches_up_and_keeps_its_best(tmp_path):
    trainer = trainer_of(tmp_path, "yield from (5, 1, 4, 3, 2)")
    for config, score in (({}, 1), ({"keep": "last"}, 2)):
        _, state = trainer.run_leg(Leg(config, 0, 3), None)
        trainer.run_leg(Leg(config, 1, 1), None)  # another run takes the worker
        report, _ = trainer.run_leg(Leg(config, 0, 9), state)
        assert [point.step for point in report.points] == [4, 5] and report.outcome.score == score


def test_what_is_no_score_is_named(tmp_path):
    def report_of(body):
        return trainer_of(tmp_path, body).run_leg(Leg({}, 0, 9), None)[0]

    assert "finite" in report_of("return float('nan')").diverged
    assert "it gave a NoneType" in report_of("pass").failed
    assert "`loss`, but not `value`" in report_of("return {'loss': 1}").failed
    assert "yielded nothing" in report_of("yield from ()").failed
    assert report_of("raise SystemExit(3)").failed == "SystemExit: 3"
    assert report_of("bytearray(1 << 60)").failed == "it ran out of memory"
