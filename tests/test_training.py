"""The training graph against Keras, and against itself."""

from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_exp import InputError, machine
from mnist_exp.portable import serving
from mnist_exp.trainers import exporting
from mnist_exp.trainers.dense import randomness, views
from mnist_exp.trainers.dense.network import Network
from mnist_exp.trainers.dense.training import Training
from mnist_exp.trainers.keras_model import mlp
from mnist_exp.trainers.learning import weights_after
from mnist_exp.trainers.numpy_network import NumpyNetwork
from mnist_exp.trainers.plan import Plan
from mnist_exp.trainers.protocol import Leg
from tests.inline import setup_of
from tests.support import blobs

X, Y = blobs(230)
CLASSES = X[Y != 2] + 3, (np.arange(154) % 5).clip(0, 2)
QUANTITY = CLASSES[0], 40 * CLASSES[0][:, 0].astype(float) ** 2
BASE = {"hidden_sizes": [7, 5], "batch_size": 32, "epochs": 3, "keep": "last", "init_stddev": 0.3}
BASE["scaling"] = "standard"


TABULAR = {"numeric_embedding": 3, "input_scale": True, "sparsity": 1e-3}


class Trial:
    def __init__(self, arrays=CLASSES, data=None, **params):
        file = {"params": BASE | params, "data": data or {"folds": 1}}
        self.setup = setup_of(
            file | ({} if arrays is QUANTITY else {"metric": "val_accuracy"}), arrays
        )
        self.trainer, self.data = self.setup.trainer, self.setup.data
        self.config = self.setup.spec.space.only()
        self.steps = self.trainer.plan(self.config).steps
        x = self.data.flat[self.data.splits.train]
        self.x, self.y = (x - x.mean(0)) / (x.std(0) + 1e-30), self.data.y[self.data.splits.train]

    def first_weights(self):
        return list(
            Network.of(self.config).init(self.config, 12, self.data.task.outputs, 1).values()
        )

    def train(self, cuts=(), between=lambda: None):
        self.state, self.points = None, []
        for stop in (*cuts, self.steps):
            self.report, self.state = self.trainer.run_leg(Leg(self.config, 1, stop), self.state)
            self.points += self.report.points
            between()
        return list(self.state.weights.values()) if self.state else None


def keras_twin(trial):
    config, steps, outputs = trial.config, trial.steps, trial.data.task.outputs
    rate = config["learning_rate"]
    if config["schedule"] == "cosine":
        warm = round(config["warmup"] * steps)
        warmup = {"warmup_target": rate, "warmup_steps": warm} if warm else {}
        rate = keras.optimizers.schedules.CosineDecay(0.0 if warm else rate, steps - warm, **warmup)
    options = {"learning_rate": rate, "weight_decay": config["weight_decay"] or None}
    optimizer = {
        "adam": lambda: keras.optimizers.Adam(**options),
        "sgd": lambda: keras.optimizers.SGD(**options),
        "momentum": lambda: keras.optimizers.SGD(momentum=config["momentum"], **options),
        "adagrad": lambda: keras.optimizers.Adagrad(**options),
    }[config["optimizer"]]()
    loss = {
        "cross_entropy": keras.losses.CategoricalCrossentropy(
            True, config.get("label_smoothing", 0)
        ),
        "mae": keras.losses.MeanAbsoluteError(),
        "huber": keras.losses.Huber(),
        "mse": keras.losses.MeanSquaredError(),
        "quadratic": lambda y, out: (
            keras.losses.mean_squared_error(y, keras.ops.sigmoid(out)) * 1.5
        ),
    }[config["loss"]]
    limit = keras.constraints.MaxNorm(config["max_norm"]) if config.get("max_norm") else None
    hidden = [
        keras.layers.Dense(width, config["activation"], kernel_constraint=limit)
        for width in config["hidden_sizes"]
    ]
    model = keras.Sequential([keras.Input((12,)), *hidden, keras.layers.Dense(outputs)])
    model.compile(optimizer, loss, run_eagerly=True)
    model.set_weights(trial.first_weights())
    return model


@pytest.mark.parametrize(
    "params",
    [
        {"optimizer": "adam", "learning_rate": 0.01},
        *({"optimizer": name, "learning_rate": 0.05} for name in ("sgd", "adagrad")),
        {"optimizer": "momentum", "momentum": 0.8, "learning_rate": 0.05},
        *(
            {"loss": name, "optimizer": "sgd", "learning_rate": 0.3}
            for name in ("mse", "quadratic")
        ),
        *(
            {"activation": name, "optimizer": "sgd", "learning_rate": 0.3}
            for name in ("sigmoid", "tanh", "elu", "gelu")
        ),
        {"schedule": "cosine", "learning_rate": 0.02},
        {"schedule": "cosine", "warmup": 0.25, "learning_rate": 0.02, "weight_decay": 0.5},
        {
            "label_smoothing": 0.2,
            "class_weight": "balanced",
            "optimizer": "sgd",
            "learning_rate": 0.3,
        },
        {"max_norm": 0.6, "bias_init": "like_weights", "learning_rate": 0.02},
        {"hidden_sizes": [], "learning_rate": 0.02},
        *(
            {"target_scaling": "standard", "loss": name, "optimizer": "sgd"}
            for name in ("mse", "mae", "huber")
        ),
    ],
    ids=str,
)
def test_weights_and_loss_match_keras(params):
    is_regression = "target_scaling" in params
    trial = Trial(QUANTITY if is_regression else CLASSES, shuffle=False, **params)
    twin, y = keras_twin(trial), trial.y
    targets = ((y - y.mean()) / y.std())[:, None] if is_regression else np.eye(3)[y]
    shares = (len(y) / 3 / np.bincount(y))[y] if "class_weight" in params else None
    history = twin.fit(trial.x, targets, 32, 3, 0, shuffle=False, sample_weight=shares).history
    weights = trial.train()
    assert np.abs(weights[0] - trial.first_weights()[0]).max() > 1e-3
    for ours, theirs in zip(weights, twin.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
    losses = [point.values["train_loss"] for point in trial.points]
    np.testing.assert_allclose(losses, history["loss"], rtol=1e-4)


NOISY = {"dropout": 0.3, "input_dropout": 0.2, "input_noise": 0.1, "hidden_noise": 0.2}
NOISY["schedule"] = "cosine"


@settings(max_examples=25)
@given(st.sets(st.integers(1, 23), max_size=5), st.sampled_from(["best", "last"]), st.booleans())
def test_cutting_a_trial_into_legs_changes_no_bit(cuts, keep, batch_norm):
    params = NOISY | {"epochs": 6, "keep": keep, "learning_rate": 0.1, "batch_norm": batch_norm}
    whole, cut = Trial(**params), Trial(**params)
    other = Trial(hidden_sizes=[3, 9], epochs=1)  # it takes over the same variables between legs
    weights, cut_weights = whole.train(), cut.train(sorted(cuts), between=other.train)
    assert cut.report.outcome == whole.report.outcome
    assert [w.tobytes() for w in cut_weights] == [w.tobytes() for w in weights]


def test_batch_norm_trains_and_predicts_as_keras_does():
    params = {"batch_norm": True, "optimizer": "sgd", "learning_rate": 0.1, "shuffle": False}
    trial = Trial(**params)
    twin, network = mlp.build(trial.config, (12,), 3), Network.of(trial.config)
    twin.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(True))
    parts = [
        p for each in network.hidden for p in (each.kernel, each.bias, each.mean, each.variance)
    ]
    parts += [network.output.kernel, network.output.bias]
    first = network.init(trial.config, 12, 3, 1)
    twin.set_weights([first[part] for part in parts])
    twin.fit(trial.x, trial.y, 32, 3, 0, shuffle=False)

    exported, trained = exported_and_trained_predictions(trial)
    for part, theirs in zip(parts, twin.get_weights(), strict=True):
        assert np.abs(theirs - first[part]).max() > 1e-3
        np.testing.assert_allclose(trial.state.weights[part], theirs, atol=2e-5)
    x, splits = trial.data.flat, trial.data.splits
    logits = twin((x[splits.test] - x[splits.train].mean(0)) / x[splits.train].std(0)).numpy()
    wanted = trial.data.task.predictions(logits, trial.report.outcome.calibration)
    np.testing.assert_allclose([exported, trained], [wanted, wanted], atol=1e-4)


def test_dropout_and_noise_reach_the_gradient():
    import tensorflow as tf

    trial = Trial(
        **NOISY, epochs=1, batch_size=1000, optimizer="sgd", learning_rate=1.0, shuffle=False
    )
    count = len(trial.y)
    pools, starts = (
        randomness.reserves(trial.config, count, 12, 1),
        randomness.windows(2, 1, 1, 0)[0],
    )

    def window(pool, index, width):
        return pools[pool][starts[index] :][: count * width].reshape(count, width)

    first = [tf.Variable(each) for each in trial.first_weights()]
    with tf.GradientTape() as tape:
        x = trial.x * window(0, 0, 12) + window(2, 1, 12)
        x = tf.nn.relu(x @ first[0] + first[1] + window(3, 2, 7)) * window(1, 2, 7)
        x = tf.nn.relu(x @ first[2] + first[3] + window(3, 3, 5)) * window(1, 3, 5)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(trial.y, x @ first[4] + first[5])
        loss = tf.reduce_mean(losses)
    trained = trial.train()
    for after, before, gradient in zip(trained, first, tape.gradient(loss, first), strict=True):
        np.testing.assert_allclose(after, before - gradient, atol=1e-5)
    assert [(pools[0] == 0).mean(), (pools[1] == 0).mean()] == pytest.approx([0.2, 0.3], abs=0.005)
    assert [pools[1].mean(), pools[2].std(), pools[3].std()] == pytest.approx(
        [1, 0.1, 0.2], abs=0.005
    )


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_norm": 0.6, "weight_decay": 0.1, "activation": "gelu"},
        TABULAR,
        TABULAR | {"batch_norm": True, "optimizer": "sgd"},
    ],
)
def test_each_member_of_a_stack_trains_as_it_would_alone(params):
    stack = Trial(data={"folds": 3}, shuffle=False, learning_rate=0.02, **params)
    stack.train()
    data, plan, network = (
        stack.trainer.data,
        stack.trainer.plan(stack.config),
        Network.of(stack.config, 3, stack.trainer.data.kinds),
    )
    firsts = network.unstacked(network.init(stack.config, 12, 3, 1))
    for fold, trained in enumerate(network.unstacked(stack.state.weights)):
        rows = np.resize(data.training_rows[fold], plan.examples)
        assert not set(rows) & set(data.validation_rows[fold])
        alone = Training(data, stack.config, 1, plan, [rows])
        first = replace(alone.first_state(), weights=firsts[fold])
        alone.first_state = lambda first=first: first
        for part, weights in weights_after(alone, plan.steps).items():
            np.testing.assert_allclose(trained[part], weights, atol=2e-5)
    assert np.mean(stack.report.outcome.fold_scores) == pytest.approx(
        stack.report.outcome.score, abs=0.01
    )
    np.testing.assert_allclose(*exported_and_trained_predictions(stack), atol=1e-5)


def test_embeddings_learn_a_sharp_pattern_and_export_beside_constant_inputs():
    x = np.random.default_rng(0).uniform(-1, 1, (1200, 4))
    x[:, 0], x[:, 1] = 7, x[:, 1] > 0
    arrays = x, (np.sin(14 * x[:, 2]) > 0) * 1
    common = {"epochs": 12, "learning_rate": 0.02, "init_stddev": "auto", "scaling": "robust"}
    plain, embedded = (
        Trial(arrays, **common),
        Trial(arrays, **common, **TABULAR, embedding_frequency=3),  # the pattern's is 2.2
    )
    plain.train()
    np.testing.assert_allclose(*exported_and_trained_predictions(embedded), atol=1e-4)
    assert plain.report.outcome.score < 0.8 and embedded.report.outcome.score > 0.9
    scales = np.abs(embedded.state.weights["input/scale"][:, 0])
    assert scales[0] < 0.2 * scales.max()  # the yes/no column tells nothing


def test_a_column_of_many_categories_is_embedded_and_exports():
    rng = np.random.default_rng(0)
    shops = rng.integers(40, size=900)
    frame = pd.DataFrame({"a": rng.normal(size=900), "shop": [f"s{n}" for n in shops], "b": 1})
    frame["c"], frame["label"] = rng.normal(size=900), shops % 2
    params = TABULAR | {"category_embedding": 2, "learning_rate": 0.03, "epochs": 8}
    trial = Trial(frame, {"folds": 2, "group": "none"}, **params)
    np.testing.assert_allclose(*exported_and_trained_predictions(trial), atol=1e-4)
    weights = trial.state.weights
    assert weights["embedding/categories_1"].shape == (2, 40, 2)
    model = trial.config, trial.trainer.save(trial.config, trial.state), trial.data.inputs
    exported = views.keras_model(*model, trial.report.outcome.calibration)
    assert trial.trainer.plan(trial.config).size == exported.count_params()
    assert trial.report.outcome.score > 0.95


def test_averaged_weights_are_the_moving_average_of_the_epochs_however_it_is_cut():
    ends = [Trial(epochs=epochs).train() for epochs in (1, 2, 3)]
    wanted = [0.6 * (a + b) / 2 + 0.4 * c for a, b, c in zip(*ends, strict=True)]
    for cuts in ((), (2, 4, 5)):
        found = Trial(weight_averaging=0.6).train(cuts)
        for ours, theirs in zip(found, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_embeddings_count_towards_the_memory_that_a_network_needs(monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", lambda: 200_000)
    Trial()
    with pytest.raises(InputError, match="narrower"):
        Trial(numeric_embedding=64)


def test_keep_best_keeps_the_best_epoch():
    trial = Trial(epochs=12, keep="best", learning_rate=0.1, calibration="temperature")
    trial.train()
    scores = [point.values["val_accuracy"] for point in trial.points]
    assert trial.report.outcome.score == max(scores) > scores[-1]
    assert [point.examples for point in trial.points] == [len(trial.y) * n for n in range(1, 13)]


def test_divergence_is_reported():
    trial = Trial(optimizer="sgd", loss="mse", learning_rate=1e6)
    assert trial.train() is None and "finite" in trial.report.diverged


def test_first_weights():
    def draw(**params):
        config = Trial(hidden_sizes=[300], **params).config
        return list(Network.of(config).init(config, 500, 200, 0).values())

    cut, plain = (
        draw(init_stddev=0.1),
        draw(init="normal", init_stddev=0.1, bias_init="like_weights"),
    )
    assert np.abs(cut[0]).max() <= 0.2 + 1e-6 < np.abs(plain[0]).max()
    assert [plain[0].std(), plain[1].std()] == pytest.approx([0.1, 0.1], rel=0.1)
    glorot = keras.initializers.GlorotNormal(0)((500, 300)).numpy().std()
    assert draw(init_stddev="auto")[0].std() == pytest.approx(glorot, rel=0.01)
    zeroed = draw(output_init="zeros", bias_init="small_uniform")
    assert zeroed[0].any() and not zeroed[2].any() and 0 < zeroed[1].min() < zeroed[1].max() < 0.01


def test_rungs():
    def rungs(epochs, per_epoch=100, min_epochs=0):
        return Plan(per_epoch, 1, epochs * per_epoch, 1, 1, 1).rungs(min_epochs)

    assert rungs(9) == {100: 2, 300: 1}
    assert rungs(81) == {300: 3, 900: 2, 2700: 1}
    assert rungs(9, per_epoch=5) == {15: 1}
    assert rungs(9, min_epochs=2) == {200: 2, 300: 1}
    assert rungs(9, min_epochs=5) == {500: 1}


def exported_and_trained_predictions(trial):
    trial.train()
    saved, calibration = (
        trial.trainer.save(trial.config, trial.state),
        trial.report.outcome.calibration,
    )
    network = views.keras_model(trial.config, saved, trial.data.inputs, calibration)
    exported = serving.run_network(network, trial.data.x[trial.data.splits.test])
    in_numpy = NumpyNetwork.load(exporting.as_file(network)).run(
        trial.data.x[trial.data.splits.test]
    )
    np.testing.assert_allclose(in_numpy, exported, rtol=1e-4, atol=1e-5)
    assert in_numpy.dtype == exported.dtype
    return exported, trial.trainer.test_predictions(trial.config, saved, calibration)


@pytest.mark.parametrize("target_scaling", ["standard", "log"])
def test_the_keras_model_predicts_a_quantity_as_training_does(target_scaling):
    trial = Trial(QUANTITY, {"folds": 2}, target_scaling=target_scaling, scaling="robust")
    exported, trained = exported_and_trained_predictions(trial)
    np.testing.assert_allclose(exported, trained, rtol=1e-4)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "elu", "gelu"])
def test_each_activation_exports(activation):
    np.testing.assert_allclose(
        *exported_and_trained_predictions(Trial(activation=activation)), atol=1e-5
    )


def test_one_wild_cell_does_no_harm_by_default():
    x, y = np.random.default_rng(0).normal(size=(600, 3)), np.arange(600) % 2
    x[:, 0] += 8 * y
    x[:20:2, 0] = -1e30
    setup = setup_of({"params": {"hidden_sizes": [8], "learning_rate": 0.02}}, (x, y))
    config = setup.spec.space.only()
    report, _ = setup.trainer.run_leg(Leg(config, 0, setup.trainer.plan(config).steps), None)
    assert report.outcome.score > 0.98


@pytest.mark.parametrize(
    ("loss", "scaling"), [("cross_entropy", "root"), ("mse", "unit"), ("quadratic", "standard")]
)
def test_the_keras_model_is_as_sure_as_it_is_right(loss, scaling, mnist):
    x, y = mnist[0].x, mnist[0].labels
    arrays = (x[:8000], y[:8000]), (x[-3000:], y[-3000:])
    params = {"hidden_sizes": [48], "init_stddev": "auto", "learning_rate": 0.003}
    trial = Trial(arrays, {"validation": 2000}, loss=loss, scaling=scaling, **params)
    p, trained = exported_and_trained_predictions(trial)
    np.testing.assert_allclose(p, trained, atol=1e-4)
    accuracy = (p.argmax(1) == y[-3000:]).mean()
    assert accuracy > 0.88 and p.max(1).mean() == pytest.approx(accuracy, abs=0.025)
