"""What earlier releases stored opens whole, and what later ones stored is left alone."""

import io
import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from mnist_exp import InputError
from mnist_exp.commands import continuing
from mnist_exp.exports import opening
from mnist_exp.spec.params import Param
from mnist_exp.spec.rules import Flag
from mnist_exp.store import loading
from mnist_exp.store.folders import Store
from mnist_exp.store.recorder import Recorder
from tests.records import load
from tests.support import ROOT, SPACE, assert_mirrored

STORES = ROOT / "tests/stores"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_store_from_a_newer_release_is_refused_untouched(project):
    project.store.mkdir()
    (project.store / "store.json").write_text('{"format": 4}')
    for command in (["list"], ["sweep", "sweep.yaml"]):
        assert "newer release" in project.run(*command, code=2).stderr
    assert [path.name for path in project.store.iterdir()] == ["store.json"]


def test_files_and_exports_from_a_newer_release_are_named(tmp_path):
    with pytest.raises(InputError, match="newer release"):
        load({"format": 3, "a key of the future": 1})
    (tmp_path / "model.keras").touch()
    (tmp_path / "inputs.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="newer release"):
        opening.read(tmp_path)


def test_a_store_of_format_1_opens_exports_and_goes_on(project, mnist):
    shutil.copytree(STORES / "format-1", project.path, dirs_exist_ok=True)
    done = project.json("export", "done", "-o", "done")
    assert (done["state"], done["best"]["confirmed"]["count"]) == ("complete", 1)
    images = ROOT / "mnist_exp/data/mnist/t10k-images-idx3-ubyte.gz"
    guesses = [int(row["label"]) for row in project.json("predict", "done", images)["predictions"]]
    accuracy = (guesses == mnist[1].labels).mean()
    assert accuracy == pytest.approx(done["best"]["test_accuracy"], abs=1e-3)

    shutil.rmtree(next(project.store.glob("sweeps/done-*")))  # the helpers below expect one sweep
    status = project.json("export", "tiny", "-o", "out")
    assert (status["state"], sum(status["trials"].values())) == ("interrupted", 8)

    def essence(records):
        return [
            (r["uid"], r["params"]["learning_rate"], r["state"], r["rungs"], len(r["curve"]))
            for r in records
        ]

    before = essence(project.ended())
    result = project.json("sweep", "tiny.yaml", "--trials", 9)
    assert (result["state"], len(project.ended())) == ("complete", 9)
    assert all(run in essence(project.records()) for run in before)
    assert json.loads((project.store / "store.json").read_text()) == {"format": 3}
    assert_mirrored(project, project.uri, "tiny")


def test_a_tables_export_config_and_sweep_of_format_1(project):
    shutil.copytree(STORES / "format-1-table", project.path, dirs_exist_ok=True)
    expected, before = pd.read_csv(project.path / "predictions.csv"), snapshot(project.store)
    old = project.json("export", "table", "-o", "again")
    assert snapshot(project.store) == before
    for export in ("export", "again"):
        found = pd.read_csv(io.StringIO(project.run("predict", export, "churn.csv").stdout))
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)

    trained = project.json("train", "export/best.yaml")
    assert not any(line.startswith("data_hash") for line in trained["differences"])
    assert trained["val_accuracy"] == old["best"]["val_accuracy"]
    assert trained["test_accuracy"] == old["best"]["test_accuracy"]

    continued = project.json("sweep", "table.yaml", "--trials", 6)
    assert (continued["metric"], continued["unfit"]) == ("val_accuracy", 0)
    assert len(project.ended()) == 6


def test_a_store_and_an_export_of_format_2(project):
    shutil.copytree(STORES / "format-2", project.path, dirs_exist_ok=True)
    expected, status = (
        pd.read_csv(project.path / "predictions.csv"),
        project.json("status", "churn"),
    )
    found = pd.read_csv(io.StringIO(project.run("predict", "export", "churn.csv").stdout))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    result = project.json("sweep", "churn.csv", "--trials", 4)
    assert (status["state"], status["damage"], result["unfit"]) == ("complete", [], 0)
    assert_mirrored(project, project.uri, "churn")


def test_a_migration_cut_short_at_any_write_loses_nothing(tmp_path, monkeypatch):
    source = STORES / "format-1-table/mnist-exp-runs"
    whole = loading.load(Store(source).sweep_folder("table"))
    assert whole.is_migrated and whole.result and not whole.damaged
    writes = len(whole.runs) + 2
    for allowed in range(writes + 1):
        folder = Store(shutil.copytree(source, tmp_path / str(allowed))).sweep_folder("table")
        left = iter(range(allowed))

        def write(path, content, left=left):
            next(left)
            path.write_bytes(content)

        monkeypatch.setattr("mnist_exp.store.folders.write_atomically", write)
        record = Recorder(folder, whole.sweep, dict(whole.runs), whole.result)
        if allowed < writes:
            with pytest.raises(StopIteration):
                continuing.write_back(record, whole)
        else:
            continuing.write_back(record, whole)
        found = loading.load(folder)
        assert (found.runs, found.result, found.damaged) == (whole.runs, whole.result, [])
        assert found.is_migrated == (allowed < writes)


def test_a_param_added_later_leaves_stored_trials_fit():
    space = load({"params": SPACE}).space.for_task("classification", {"scaling": "standard"})
    stored = space.complete({"learning_rate": 0.01, "init_stddev": 0.1, "hidden_sizes": (9,)}, None)
    params = {**space.params, "new": Param("new", Flag(), False, "")}
    later = replace(space, params=params)
    assert later.locate(stored) == space.locate(stored) is not None
    assert later.filled(stored) == {**stored, "new": False}


def test_a_sweep_keeps_the_defaults_that_it_began_with():
    space = load({}).space
    began = space.for_task("classification", {"scaling": "standard"})
    params = {**space.params, "batch_size": replace(space.params["batch_size"], default=7)}
    later = replace(space, params=params).for_task("classification", began.defaults)
    assert later.only() == began.only() and later.only()["batch_size"] == 128
