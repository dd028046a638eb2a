"""The job, the search space and the Keras model that all peers share."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import own_models

Config = dict[str, Any]


def read_job() -> dict[str, Any]:
    return dict(json.loads(Path(sys.argv[1]).read_text()))


def load_data() -> tuple[Any, Any, Any, Any]:
    """Scaled inputs and one-hot labels, split exactly as mnist-exp splits them."""
    data = np.load("split.npz")
    x, x_val = ((data[name] - data["offset"]) * data["factor"] for name in ("x", "x_val"))
    one_hot = np.eye(data["y"].max() + 1, dtype=np.float32)
    return x, one_hot[data["y"]], x_val, one_hot[data["y_val"]]


def suggest(trial: Any, job: dict[str, Any]) -> Config:
    if job["configs"]:
        return dict(job["configs"][trial.number])
    depth = trial.suggest_int("depth", 1, 3)
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-1, log=True),
        "init_stddev": trial.suggest_float("init_stddev", 0.005, 1, log=True),
        "hidden_sizes": [trial.suggest_int(f"width{n}", 32, 512, log=True) for n in range(depth)],
        "activation": trial.suggest_categorical("activation", ["relu", "sigmoid", "tanh"]),
        "loss": trial.suggest_categorical("loss", ["cross_entropy", "mse"]),
    }


def build(
    config: Config, inputs: int, classes: int, own: str | None = None, **compile_options: Any
) -> Any:
    import keras

    def dense(width: int, activation: str | None = None) -> Any:
        first = keras.initializers.TruncatedNormal(stddev=config["init_stddev"])
        return keras.layers.Dense(width, activation, kernel_initializer=first)

    if own:
        model = getattr(own_models, own)(config, (inputs,), classes)
    else:
        hidden = [dense(width, config["activation"]) for width in config["hidden_sizes"]]
        model = keras.Sequential([keras.Input((inputs,)), *hidden, dense(classes)])
    is_mse = config.get("loss") == "mse"
    loss = keras.losses.MeanSquaredError() if is_mse else keras.losses.CategoricalCrossentropy(True)
    model.compile(keras.optimizers.Adam(config["learning_rate"]), loss, **compile_options)
    return model


def note_epoch(accuracy: float) -> None:
    with Path("epochs.txt").open("a") as file:
        file.write(f"{time.time()} {accuracy}\n")


def draw_curves(history: dict[str, list[float]]) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.4, 3.2))
    loss, accuracy = figure.subplots(1, 2)
    loss.plot(history["loss"], label="training loss")
    loss.plot(history["val_loss"], label="validation loss")
    loss.legend()
    accuracy.plot(history["val_accuracy"])
    return figure
