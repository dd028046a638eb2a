"""Sweeping a user's own Keras model."""

import io
import textwrap

import keras
import numpy as np
import pandas as pd
import pytest

from mnist_exp import InputError
from mnist_exp.commands.request import DENSE_IN_KERAS, Request
from mnist_exp.commands.setup import set_up
from mnist_exp.portable import own_layers, serving
from mnist_exp.trainers.keras_model import compiling
from mnist_exp.trainers.keras_model.loops import BatchLoop
from mnist_exp.trainers.protocol import Leg
from tests.support import ROOT, blobs, python

X, Y = blobs(300)
HEAD = "import keras\nimport numpy as np\nfrom keras import layers, ops\n"
NOISY = """
first = keras.Input(input_shape)
x = layers.RandomTranslation(0.1, 0.1)(first)
x = layers.BatchNormalization()(layers.Conv2D(params["filters"], 3, activation="relu")(x))
x = layers.Dropout(0.2)(layers.Flatten()(x))
return keras.Model(first, layers.Dense(outputs, "softmax")(x))
"""


def source_of(body, above=""):
    return f"{HEAD}{above}\ndef build(params, input_shape, outputs):{textwrap.indent(body, '    ')}"


class Own:
    def __init__(self, folder, body, arrays=(X, Y), above="", params=None, **keys):
        (folder / "net.py").write_text(source_of(body, above))
        params = {"batch_size": 32, "epochs": 3} | (params or {})
        file = {"model": f"{folder}/net.py:build", "params": params, **keys}
        self.setup = set_up(Request.of(file, arrays, {}), None, lambda job, *a: job(None, *a))
        self.trainer, self.data, self.folder = self.setup.trainer, self.setup.data, folder
        self.config = self.setup.spec.space.only()

    def train(self, cuts=(), seed=1):
        state = None
        for stop in (*cuts, self.trainer.plan(self.config).steps):
            self.report, state = self.trainer.run_leg(Leg(self.config, seed, stop), state)
            assert not self.report.failed, self.report.traceback or self.report.failed
        self.saved = self.trainer.save(self.config, state)
        return self.report.outcome

    def exported(self):
        """Its predictions for the test rows, which must be those of training."""
        model = self.config, self.saved, self.report.outcome.calibration
        (path := self.folder / "model.keras").write_bytes(self.trainer.keras_file(*model))
        found = serving.run_network(serving.load_network(path), self.data.x[self.data.splits.test])
        np.testing.assert_allclose(found, self.trainer.test_predictions(*model), 1e-3, 1e-5)
        self.has_code = bool(own_layers.custom_objects(path))
        return found


def test_a_run_is_the_same_however_it_is_cut_and_whatever_its_worker_did_before(tmp_path, mnist):
    arrays = mnist[0].x[:200, ::2, ::2], mnist[0].labels[:200]
    own = Own(tmp_path, NOISY, arrays, params={"filters": 2}, data={"folds": 2})
    other = own.train(seed=2)
    reused = own.train(cuts=(2, 3, 7))
    compiling._kept.clear()
    assert reused == own.train() and other.weights_hash != reused.weights_hash
    assert len(compiling._kept) == 1 and len(reused.fold_scores) == 2
    assert own.report.size == 2 * (20 + 8 + 2890)
    assert np.allclose(own.exported().sum(1), 1) and not own.has_code


def test_updates_are_those_of_kerass_own_batches(tmp_path, monkeypatch):
    body = """
hidden = layers.Dense(5, "tanh"), layers.Dropout(0.1)
return keras.Sequential([*hidden, layers.Dense(outputs)])
"""
    params = {"schedule": "cosine", "learning_rate": 0.05, "class_weight": "balanced"}
    own = Own(tmp_path, body, params=params)
    fast, curve = own.train(), own.report.points
    compiling._kept.clear()
    monkeypatch.setattr("mnist_exp.trainers.keras_model.graph_loop.GraphLoop", BatchLoop)
    assert own.train().tie_breaker == pytest.approx(fast.tie_breaker, rel=1e-4)
    assert own.report.points[-1].values == pytest.approx(curve[-1].values, rel=1e-4)
    compiling._kept.clear()


COMPILED = """
model = keras.Sequential([keras.Input(input_shape), layers.Dense({})])
model.compile(keras.optimizers.Adam(0.05), {}, metrics=[{}])
return model
"""


@pytest.mark.parametrize(
    ("last", "loss", "metric", "name"),
    [
        (
            "outputs, 'softmax'",
            "'sparse_categorical_crossentropy'",
            "'sparse_categorical_accuracy'",
            "val_sparse_categorical_accuracy",
        ),
        (
            "outputs",
            "keras.losses.CategoricalFocalCrossentropy(from_logits=True)",
            "'categorical_accuracy'",
            "categorical_accuracy",
        ),
        (
            "1, 'sigmoid'",
            "'binary_crossentropy'",
            "keras.metrics.BinaryAccuracy(name='Right')",
            "val_right",
        ),
    ],
)
def test_a_compiled_model_keeps_its_loss_and_may_be_ranked_by_its_metric(
    tmp_path, last, loss, metric, name
):
    own = Own(tmp_path, COMPILED.format(last, loss, metric), (X[Y < 2], Y[Y < 2]), metric=name)
    outcome = own.train()
    assert own.setup.goal == "maximize" and outcome.score == pytest.approx(
        outcome.scores["val_accuracy"]
    )
    assert outcome.score > 0.8 and 0 <= outcome.standard_error < 0.2
    assert not {"optimizer", "loss", "learning_rate"} & set(own.config)
    assert (own.exported().argmax(1) == own.data.y[own.data.splits.test]).mean() > 0.7


SCALE = """
@keras.saving.register_keras_serializable()
class Twice(layers.Layer):
    def call(self, x):
        return 2 * x
"""


@pytest.mark.parametrize(
    "layer", ["Twice()", "layers.Lambda(lambda x: ops.tanh(x) * mask, lambda shape: shape)"]
)
def test_a_model_with_code_of_its_own_exports(tmp_path, layer):
    body = f"""
mask = np.random.random(12).astype("float32")
return keras.Sequential([keras.Input(input_shape), {layer}, layers.Dense(outputs)])
"""
    own = Own(tmp_path, body, above=SCALE)
    own.train(seed=2)  # its trace holds that seed's mask
    own.train()
    own.exported()
    assert own.has_code


def test_a_sequence_keeps_its_shape(tmp_path):
    body = """
assert input_shape == (60, 2)
return keras.Sequential([layers.GlobalAveragePooling1D(), layers.Dense(outputs)])
"""
    x = np.random.default_rng(0).normal(size=(90, 60, 2))
    assert Own(tmp_path, body, (x, Y[:90])).train()


def test_slips_and_misfits_are_named(tmp_path):
    plain = "\nreturn keras.Sequential([layers.Dense(params.get('alpha', 3))])"
    warnings = Own(tmp_path, plain, params={"lr": 0.1, "batchsize": 4, "alpha": 3}).setup.warnings
    assert [each.rpartition(" ")[2] for each in warnings] == ["`learning_rate`?", "`batch_size`?"]
    compiled = COMPILED.format("outputs", "'mse'", "")
    assert "compiled" in Own(tmp_path, compiled, params={"learning_rate": 1}).setup.warnings[0]
    for body, options, message in (
        (plain, {"params": {"alpha": 4}}, r"shape \(4,\).* needs \(3,\)"),
        ("\nreturn 1", {}, "Return a keras.Model"),
        ("\nreturn params['gone']", {}, r"(?s)KeyError.*net\.py\", line 6"),
        (plain, {"params": {"optimizer": "lion"}}, "compile the model with it"),
        (plain, {"metric": "val_mine"}, "Choose from"),
        (plain, {"device": "gpu"}, "sees no GPU"),
    ):
        with pytest.raises(InputError, match=message):
            Own(tmp_path, body, **options)


def test_the_dense_network_for_a_gpu_learns():
    params = {"hidden_sizes": [16], "dropout": 0.1, "max_norm": 3, "learning_rate": 0.02}
    assert (
        Request.of({"params": params, "device": "gpu"}, (X, Y), {}).spec.code.reference
        == DENSE_IN_KERAS
    )
    setup = set_up(
        Request.of({"params": params}, (X, Y), {}, DENSE_IN_KERAS),
        None,
        lambda job, *a: job(None, *a),
    )
    config = setup.spec.space.only()
    report, _ = setup.trainer.run_leg(Leg(config, 0, setup.trainer.plan(config).steps), None)
    assert report.outcome.score > 0.7 and report.size == 13 * 16 + 17 * 3


@pytest.mark.extra
def test_the_pinball_example_from_sweep_to_predictions(project):
    options = "--trials", 3, "--set", "confirm={top: 1, seeds: 2}", "--set", "params.width=24"
    best = project.json("sweep", "pinball-loss", *options)["best"]
    low, high = best["test_interval"]
    assert low < best["test_score"] < high < best["test_baseline"]
    project.run("export", "pinball-loss", "-o", "out")
    table = ROOT / "sweeps/examples/deliveries.csv"
    promised = pd.read_csv(io.StringIO(project.run("predict", "out", table).stdout)).prediction
    assert 0.8 < (pd.read_csv(table).minutes <= promised).mean() < 0.97  # the loss asks for 0.9
    assert keras.saving.load_model(project.path / "out/model.keras")
    assert project.json("train", "out/best.yaml", "--workers", 1)["matched"]


def test_a_builder_from_a_script_is_served_by_mlflow_with_its_own_layer(project):
    script = """
import json, mnist_exp, numpy as np
def build(params, input_shape, outputs):
    import keras
    if params["width"] == 5:
        raise ValueError("five is unlucky")
    hidden = keras.layers.Dense(params["width"]), keras.layers.Lambda(lambda x: keras.ops.relu(x))
    return keras.Sequential([keras.Input(input_shape), *hidden, keras.layers.Dense(outputs)])
params = {"width": {"choices": [5, 16]}, "learning_rate": 0.03, "epochs": 4}
file = {"params": params, "sampler": "grid", "confirm": False}
result = mnist_exp.sweep(file, model=build, data="data.npz", workers=1)
print(json.dumps([list(result.trials.reason), result.summary.model_uri, result.best.test_score]))
"""
    reasons, uri, score = python(script, project.path)
    assert reasons == ["ValueError: five is unlucky", ""] and score > 0.7
    serve = """
import json, sys, numpy as np
sys.modules["mnist_exp"] = None
import mlflow
mlflow.set_tracking_uri(sys.argv[1])
data = np.load("data.npz")
labels = mlflow.pyfunc.load_model(sys.argv[2]).predict(data["x_test"]).label.astype(int)
print(json.dumps((labels == data["y_test"]).mean()))
"""
    assert python(serve, project.path, project.uri, uri) == pytest.approx(score)
