"""The training graph against Keras, and against itself."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from mnist_exp.data.prepare import prepare
from mnist_exp.spec import loader
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.training import jobs, randomness, scores
from mnist_exp.training.jobs import Leg, keras_file, run_leg
from mnist_exp.training.model import Model
from mnist_exp.training.plan import Plan
from tests.support import blobs

X, Y = blobs(230)
DATA = prepare(DataSpec(), (X[Y != 2] + 3, (np.arange(154) % 5).clip(0, 2))).dataset
BASE = {"hidden_sizes": [7, 5], "batch_size": 32, "epochs": 3, "keep": "last", "init_stddev": 0.3}


def config_of(**params):
    space = loader.load({"params": BASE | params}).space
    return space.with_defaults(scaling="standard", class_weight="none").only()


def train(config, cuts=(), data=DATA, seed=1):
    state, points = None, []
    for stop in (*cuts, Plan.of(config, data).steps):
        report, state = run_leg(data, Leg(config, seed, "val_accuracy", stop), state)
        points += report.points
    return report, state, points


def keras_twin(config):
    steps, rate = Plan.of(config, DATA).steps, config["learning_rate"]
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
        "cross_entropy": keras.losses.CategoricalCrossentropy(True, config["label_smoothing"]),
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
    model = keras.Sequential([keras.Input((12,)), *hidden, keras.layers.Dense(3)])
    model.compile(optimizer, loss, run_eagerly=True)
    model.set_weights(randomness.first_weights(config, 12, 3, seed=1))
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
    ],
    ids=str,
)
def test_weights_and_loss_match_keras(params):
    config = config_of(shuffle=False, **params)
    twin, y = keras_twin(config), DATA.train.y
    x = (DATA.train.x - DATA.train.x.mean(0)) / DATA.train.x.std(0)
    weights = (len(y) / 3 / np.bincount(y))[y] if config["class_weight"] == "balanced" else None
    history = twin.fit(x, np.eye(3)[y], 32, 3, 0, shuffle=False, sample_weight=weights).history
    _, state, points = train(config)
    first = randomness.first_weights(config, 12, 3, seed=1)
    assert np.abs(state.weights[0] - first[0]).max() > 1e-3
    for ours, theirs in zip(state.weights, twin.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
    np.testing.assert_allclose([point.train_loss for point in points], history["loss"], rtol=1e-4)


NOISY = {"dropout": 0.3, "input_dropout": 0.2, "input_noise": 0.1, "schedule": "cosine"}


@settings(max_examples=25)
@given(st.sets(st.integers(1, 23), max_size=5), st.sampled_from(["best", "last"]))
def test_cutting_a_trial_into_legs_changes_no_bit(cuts, keep):
    config = config_of(**NOISY, epochs=6, keep=keep, learning_rate=0.1)
    whole, state, _ = train(config)
    train(config_of(hidden_sizes=[3, 9]))  # another trial uses the same variables in between
    cut, cut_state, _ = train(config, sorted(cuts))
    assert cut.outcome == whole.outcome
    assert [w.tobytes() for w in cut_state.weights] == [w.tobytes() for w in state.weights]


def test_dropout_and_noise_have_the_gradient_that_a_tape_gives():
    import tensorflow as tf

    config = config_of(
        **NOISY, epochs=1, batch_size=1000, optimizer="sgd", learning_rate=1.0, shuffle=False
    )
    count = len(DATA.train.y)
    pools, starts = randomness.pools(config, count, 12, 1), randomness.windows(2, 1, 1, 0)[0]

    def window(pool, index, width):
        return pools[pool][starts[index] :][: count * width].reshape(count, width)

    first = [tf.Variable(each) for each in randomness.first_weights(config, 12, 3, 1)]
    with tf.GradientTape() as tape:
        x = (DATA.train.x - DATA.mean) / DATA.deviation * window(0, 0, 12) + window(2, 1, 12)
        x = tf.nn.relu(x @ first[0] + first[1]) * window(1, 2, 7)
        x = tf.nn.relu(x @ first[2] + first[3]) * window(1, 3, 5)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            DATA.train.y, x @ first[4] + first[5]
        )
        loss = tf.reduce_mean(losses)
    trained = train(config)[1].weights
    for after, before, gradient in zip(trained, first, tape.gradient(loss, first), strict=True):
        np.testing.assert_allclose(after, before - gradient, atol=1e-5)
    assert [(pools[0] == 0).mean(), (pools[1] == 0).mean()] == pytest.approx([0.2, 0.3], abs=0.005)
    assert [pools[1].mean(), pools[2].std()] == pytest.approx([1, 0.1], abs=0.005)


def test_keep_best_keeps_the_best_epoch():
    report, _, points = train(config_of(epochs=12, keep="best", learning_rate=0.1))
    best = max(point.val_accuracy for point in points)
    assert report.outcome.val_accuracy == best > points[-1].val_accuracy
    assert [point.examples for point in points] == [len(DATA.train.y) * n for n in range(1, 13)]


def test_divergence_is_reported():
    report, state, _ = train(config_of(optimizer="sgd", loss="mse", learning_rate=1e6))
    assert "finite" in report.diverged
    assert state is None


def test_first_weights():
    def draw(**params):
        return randomness.first_weights(config_of(hidden_sizes=[300], **params), 500, 200, 0)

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
        return Plan(per_epoch, 1, epochs * per_epoch, 1, 1).rungs(min_epochs)

    assert rungs(9) == {100: 2, 300: 1}
    assert rungs(81) == {100: 4, 300: 3, 900: 2, 2700: 1}
    assert rungs(9, per_epoch=5) == {15: 1}
    assert rungs(9, min_epochs=2) == {200: 2, 300: 1}
    assert rungs(9, min_epochs=5) == {500: 1}


@given(st.integers(2, 5), st.integers(0, 1000))
def test_metrics_match_scikit_learn(classes, seed):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(classes), rng.integers(classes, size=40)])
    outputs = rng.normal(size=(12, classes))[rng.integers(12, size=len(y))]  # with ties
    p = scores.probabilities(outputs, 1)
    auc = metrics.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr")
    assert scores.roc_auc(outputs, y) == pytest.approx(auc)
    balanced = metrics.balanced_accuracy_score(y, outputs.argmax(1))
    assert scores.balanced_accuracy(outputs, y) == pytest.approx(balanced)


@pytest.mark.parametrize(
    ("loss", "scaling"), [("cross_entropy", "root"), ("mse", "unit"), ("quadratic", "standard")]
)
def test_the_keras_model_is_as_sure_as_it_is_right(loss, scaling, mnist, tmp_path):
    x, y = mnist[0].x, mnist[0].labels
    data = prepare(
        DataSpec(validation=2000), ((x[:8000], y[:8000]), (x[-3000:], y[-3000:]))
    ).dataset
    config = config_of(
        loss=loss, hidden_sizes=[48], init_stddev="auto", learning_rate=0.003, scaling=scaling
    )
    report, state, _ = train(config, data=data)
    model = Model.of(state.weights, data, scaling)
    (tmp_path / "m.keras").write_bytes(keras_file(None, config, model, report.outcome.temperature))
    p = keras.saving.load_model(tmp_path / "m.keras")(x[-3000:].reshape(3000, -1)).numpy()
    accuracy = (p.argmax(1) == y[-3000:]).mean()
    assert accuracy == scores.accuracy(jobs.test_outputs(data, config, model), data.test.y) > 0.88
    assert p.max(1).mean() == pytest.approx(accuracy, abs=0.025)
