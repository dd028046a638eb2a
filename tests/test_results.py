"""A result stands until a newer one replaces it, matches its inputs, and survives damage."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

from mnist_exp import InputError
from mnist_exp.exports import configs, opening
from tests.records import history_of, load, run_of
from tests.support import BIN, assert_mirrored, blobs, logged, wait_for


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def one(folder, pattern):
    (path,) = folder.rglob(pattern)
    return path


@pytest.fixture
def copy(digits, project):
    """Of the finished sweep, to be damaged."""
    shutil.copytree(digits.path, project.path, dirs_exist_ok=True)
    project.folder = next(project.store.glob("sweeps/*"))
    return project


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_stopping_a_rerun_leaves_the_result_standing(digits, copy, number):
    process = copy.start("sweep", "sweep.yaml", "--trials", 500)
    wait_for(lambda: len(copy.ended()) > 10)
    process.send_signal(number)
    copy.finish(process, code=130)
    status = copy.json("export", "sweep", "-o", "out")
    assert (status["state"], status["trials"]["running"]) == ("interrupted", 0)
    for key in ("best", "finalists", "model_uri"):
        assert status[key] == digits.summary[key]
    for name in ("model.keras", "report.html", "inputs.json"):
        assert (copy.path / "out" / name).read_bytes() == (digits.path / "out" / name).read_bytes()


def test_a_closed_pipe_does_not_fail_the_sweep(project):
    reader, writer = os.pipe()
    os.close(reader)
    command = [BIN / "mnist-exp", "sweep", "sweep.yaml"]
    code = subprocess.call(command, cwd=project.path, stdout=writer, stderr=writer)
    os.close(writer)
    assert (code, project.json("status", "sweep")["state"]) == (0, "complete")


def test_a_report_that_cannot_be_drawn_does_not_cost_the_winner(project):
    broken = project.path / "broken"
    broken.mkdir()
    (broken / "jinja2.py").write_text("raise ImportError('no jinja here')")
    swept = project.run("sweep", "sweep.yaml", env={"PYTHONPATH": str(broken)})
    assert "report could not be drawn" in swept.stderr and "Winner" in swept.stdout
    assert project.json("export", "sweep", "-o", "out")["best"]["test_accuracy"] > 0.5
    assert "The winner" in (project.path / "out/report.html").read_text()


def test_damaged_files_are_named_and_made_again(digits, copy):
    expected = copy.run("predict", "out", "data.npz").stdout
    cut(one(copy.folder, "model.keras"))
    one(copy.folder, "report.html").unlink()
    (copy.folder / "mlflow.json").write_text("{")
    assert "model.keras is damaged" in copy.run("export", "sweep", "-o", "mended").stderr
    assert copy.run("predict", "mended", "data.npz").stdout == expected
    assert "Confusion matrix" in (copy.path / "mended/report.html").read_text()

    for path in copy.folder.glob("weights/*"):
        cut(path)
    assert ".npz is damaged" in copy.run("export", "sweep", "-o", "never", code=1).stderr
    best = digits.summary["best"]
    (copy.folder / f"runs/trial-{best['trial']:04d}.json").unlink()
    one(copy.folder, f"confirm-{best['trial']:04d}-{best['seed']}.json").unlink()
    pruned = next(run["trial"] for run in copy.records() if run["state"] == "pruned")
    cut(copy.folder / f"runs/trial-{pruned:04d}.json")
    cut(copy.folder / "splits.npz")
    status = copy.json("status", "sweep")
    assert len(status["damage"]) == 3 and status["best"]["test_score"] == best["test_score"]

    mended = copy.sweep()
    assert (mended["damage"], len(copy.ended())) == ([], 10)
    assert copy.records()[best["trial"]]["outcome"] == digits.records()[best["trial"]]["outcome"]
    assert_mirrored(copy, copy.uri, "sweep")
    assert len(logged(copy.uri, "sweep", "lost")) == 2
    copy.run("export", "sweep", "-o", "whole")


def test_one_damaged_sweep_leaves_the_others_listed_and_cannot_hide_changed_data(digits, copy):
    shutil.copytree(copy.folder, copy.folder.with_name("other"))
    for damage in (cut, os.remove):
        damage(copy.folder / "sweep.json")
        listed = copy.json("list")
        assert len(listed["sweeps"]) == 1 and "sweep.json is" in listed["unreadable"][0]
        assert "Run the sweep again" in copy.run("status", "sweep", code=1).stderr
    changed = copy.run("sweep", "sweep.yaml", "--set", "data.split_seed=1", code=2)
    assert "sweep.json is missing" in changed.stderr
    assert copy.sweep()["best"] == digits.summary["best"]

    cut(copy.folder / "result.json")
    assert "result.json is damaged" in copy.run("export", "sweep", "-o", "out", code=1).stderr


def test_a_model_never_meets_other_inputs_than_it_learned_on(project):
    x, y = blobs(300, inputs=2, classes=2)
    frame = pd.DataFrame(
        {"version": 3.0, "a": x[:, 0], "b": x[:, 1], "label": np.array(["no", "yes"])[y]}
    )
    frame.to_csv(project.path / "data.csv", index=False)
    project.write(data="data.csv", trials=2)
    project.sweep()
    project.run("export", "sweep", "-o", "first")
    frame[["a", "b", "version", "label"]].to_csv(project.path / "data.csv", index=False)
    project.sweep()
    project.run("export", "sweep", "-o", "moved")
    first, moved = (project.run("predict", name, "data.csv").stdout for name in ("first", "moved"))
    assert first == moved

    for changed, cause in (
        (frame.replace({"yes": "stay"}), "the class `yes` is now called `stay`"),
        (frame.rename(columns={"a": "c"}), "columns have other names"),
    ):
        changed.to_csv(project.path / "data.csv", index=False)
        assert cause in project.run("sweep", "sweep.yaml", code=2).stderr

    project.write(trials=1, name="arrays")
    for place, code in ((0, 0), (2, 2)):
        np.savez(project.path / "data.npz", x=np.insert(x, place, 3, axis=1), y=y)
        result = project.run("sweep", "sweep.yaml", code=code)
    assert "inputs that never vary have moved" in result.stderr


def test_an_exports_files_must_belong_together(digits, tmp_path):
    for name, damage in (
        ("model.keras", cut),
        ("inputs.json", cut),
        ("inputs.json", lambda path: path.write_text(path.read_text().replace('"7"', '"1"'))),
    ):
        shutil.copytree(digits.path / "out", tmp_path, dirs_exist_ok=True)
        assert (
            opening.read(tmp_path)[0].digest
            == json.loads(one(tmp_path, "inputs.json").read_text())["hash"]
        )
        damage(tmp_path / name)
        with pytest.raises(InputError, match=f"{name} is damaged"):
            opening.read(tmp_path)


def test_expect_matches_only_what_was_compared(project):
    run = run_of(0, {}, 0.9)
    sweep = history_of(load({}), [run]).sweep
    for expected, matched in (
        ({"val_accuracy": "0.90"}, True),
        ({"val_accuracy": "0.9", "processor": "another"}, True),
        ({"val_accuracy": "0.9", "weights_hash": "other"}, False),
        ({"processor": "x", "test_accuracy": "0.5"}, None),
    ):
        assert configs.compare(expected, sweep, run).matched is matched
    refused = project.run("train", "softmax", "--set", "expect.val_acuracy=0.9", code=2)
    assert "Did you mean `val_accuracy`" in refused.stderr and not refused.stdout
