"""Exports, and labelling new data with them."""

import csv
import io
import os

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from mnist_exp import InputError
from mnist_exp.data import unlabelled
from mnist_exp.exports import folder, opening
from tests.support import logged, python
from tests.tables import customers

STROKES = {
    0: [(50, 10), (25, 25), (18, 55), (30, 88), (55, 90), (75, 60), (72, 25), (50, 10)],
    1: [(54, 10), (47, 90)],
    2: [(22, 28), (40, 10), (65, 14), (70, 38), (22, 86), (82, 86)],
    3: [(25, 16), (60, 10), (70, 28), (42, 48), (72, 62), (62, 86), (22, 86)],
    7: [(18, 14), (78, 14), (42, 92)],
}


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_arrays_earn_the_reported_accuracy(digits, project):
    rows = rows_of(project.run("predict", digits.path / "out", digits.path / "data.npz"))
    assert list(rows[0]) == ["label", *(f"p_{n}" for n in range(10))]
    right = (
        np.array([int(row["label"]) for row in rows]) == np.load(digits.path / "data.npz")["y_test"]
    )
    assert right.mean() == digits.summary["best"]["test_accuracy"]


def test_digits_drawn_dark_on_white_come_out_right(digits, project, mnist):
    pictures = project.path / "pictures"
    pictures.mkdir()
    for digit, points in STROKES.items():
        styles = {
            "thin.png": ("L", 255, 3),
            "paper.jpg": ("RGB", (214, 208, 190), 14),
            "clear.png": ("RGBA", 0, 20),
        }
        for name, (mode, ground, pen) in styles.items():
            picture = Image.new(mode, (640, 400), ground)
            line = [(60 + 2 * x, 150 + 2 * y) for x, y in points]
            ImageDraw.Draw(picture).line(line, "black", pen, "curve")
            picture.save(pictures / f"{digit} {name}")
    for index in range(100):
        picture = Image.fromarray(mnist[1].x[index])
        picture.save(pictures / f"plain-{index:02d}.png")
        large = ImageOps.expand(
            picture.resize((140, 140), Image.Resampling.BICUBIC), (90, 0, 5, 40)
        )
        ImageOps.invert(large).save(pictures / f"large-{index:02d}.jpeg")
    (pictures / "broken.png").write_text("not a picture")
    rows = {
        row["file"]: row for row in rows_of(project.run("predict", digits.path / "out", pictures))
    }
    broken = rows.pop("broken.png")
    assert (broken["label"], broken["p_0"]) == ("", "") and "not a readable" in broken["error"]
    labels = {name: int(row["label"]) for name, row in rows.items()}
    drawn = {name: label for name, label in labels.items() if name[0].isdigit()}
    assert drawn == {name: int(name[0]) for name in drawn} and len(drawn) == 15
    assert (
        sum(labels[f"plain-{n:02d}.png"] == labels[f"large-{n:02d}.jpeg"] for n in range(100)) >= 96
    )


def test_what_cannot_be_labelled_is_refused_with_the_cause(digits, tmp_path, mnist):
    inputs, x = opening.read(digits.path / "out")[0], mnist[1].x
    Image.new("L", (90, 90), 255).save(tmp_path / "blank.png")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 90), dtype=np.uint8)).save(
        tmp_path / "busy.png"
    )
    Image.fromarray(255 - np.hstack(x[:3])).save(tmp_path / "three.png")
    np.save(tmp_path / "scaled.npy", x[:5] / 255)
    np.save(tmp_path / "small.npy", x[:5, :20])
    causes = {"blank.png": "blank", "busy.png": "plain background", "three.png": "several marks"}
    causes |= {"scaled.npy": "own scaling", "small.npy": "takes 784 values"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            unlabelled.read([tmp_path / name], inputs)


@pytest.mark.extra
def test_a_table_from_init_to_predict_and_the_mlflow_model(project):
    frame = customers(900)
    frame = frame.drop(frame.index[frame.churn == "yes"][90:])
    frame["churn"] = frame.churn.replace("yes", "=1+1")
    frame.to_csv(project.path / "churn.csv", sep=";", decimal=",")
    project.run("init", "mine.yaml", "--data", "churn.csv")
    assert "exists" in project.run("init", "mine.yaml", code=2).stderr
    plan = project.run("sweep", "mine.yaml", "--dry-run").stdout
    for part in ("left out: it is an id", "one-hot over 3 values", "date, as days", "=1+1"):
        assert part in plan
    assert not project.store.exists()

    swept = project.run("sweep", "mine.yaml", "--trials", 4, "--set", "params.epochs=9")
    assert "over 5 folds" in swept.stderr and "test log loss" in swept.stdout
    summary = project.json("export", "mine", "-o", "out")
    assert summary["best"]["test_accuracy"] > 0.85
    complete = [
        run for run in logged(project.uri, "mine", "trial") if run.data.tags["state"] == "complete"
    ]
    assert complete and all("fold_5_score" in run.data.metrics for run in complete)

    new = frame.iloc[::-20, ::-1].drop(columns="churn")
    new.iloc[0, -1], new.iloc[1, -1] = "@SUM(A1)", "007"
    new.to_csv(project.path / "new.csv", index=False)
    rows = rows_of(project.run("predict", "out", "new.csv"))
    assert list(rows[0]) == ["customer_id", "label", "p_=1+1", "p_no"]
    assert [row["customer_id"] for row in rows] == ["'@SUM(A1)", *new.customer_id[1:]]
    assert {row["label"] for row in rows} == {"'=1+1", "no"}
    script = """
import json, sys
sys.modules["mnist_exp"] = None
import mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
print(json.dumps(model.predict(pd.read_csv("new.csv")).p_no.tolist()))
"""
    served = python(
        script, project.path, summary["model_uri"], env={"MLFLOW_TRACKING_URI": project.uri}
    )
    assert served == pytest.approx([float(row["p_no"]) for row in rows], abs=1e-5)


FIRST, SECOND = (dict.fromkeys(folder.NAMES, word) for word in (b"first", b"second"))


def test_an_export_replaces_its_own_files_and_no_others(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    folder.write(tmp_path, FIRST)
    folder.write(tmp_path, SECOND)
    assert {(tmp_path / name).read_bytes() for name in folder.NAMES} == {b"second"}
    (tmp_path / "best.yaml").write_text("edited")
    with pytest.raises(InputError, match=r"best\.yaml .* edited"):
        folder.write(tmp_path, FIRST)
    assert [(tmp_path / n).read_text() for n in ("notes.txt", "model.keras")] == ["mine", "second"]


@pytest.mark.parametrize("content", [b"", b"<<<<<<< HEAD", b"[]", b'{"\xff": []}'])
def test_a_damaged_manifest_is_named_and_nothing_is_written(tmp_path, content):
    folder.write(tmp_path, FIRST)
    (tmp_path / folder.MANIFEST).write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        folder.write(tmp_path, SECOND)
    assert (tmp_path / "best.yaml").read_bytes() == FIRST["best.yaml"]


@pytest.mark.parametrize("exists", [False, True])
def test_an_export_cut_short_at_any_step_never_passes_for_whole(tmp_path, exists):
    interrupted = 0
    for step in range(1, 20):
        target = tmp_path / str(step)
        if exists:
            folder.write(target, FIRST)
        with pytest.MonkeyPatch.context() as patch:
            calls = iter(range(1, 100))

            def die_at_step(*args, real=os.replace, calls=calls, step=step):
                if next(calls) == step:
                    raise KeyboardInterrupt
                return real(*args)

            patch.setattr(os, "replace", die_at_step)
            patch.setattr("shutil.rmtree", lambda *args, **options: None)  # a kill cleans nothing
            try:
                folder.write(target, SECOND)
            except KeyboardInterrupt:
                interrupted += 1
        if target.exists() and not folder.is_torn(target):
            assert len({(target / name).read_bytes() for name in folder.NAMES}) == 1
        folder.write(target, SECOND)
        assert {path.name for path in target.iterdir()} == {*folder.NAMES, folder.MANIFEST}
    # Each file is staged; then the folder is renamed, or marked and each file moved in.
    files = len(folder.NAMES) + 1
    assert interrupted == (2 * files + 1 if exists else files)
