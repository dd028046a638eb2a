"""KerasTuner's Hyperband: one pass over its brackets, in one process, with no MLflow."""

from typing import Any

import keras
import keras_tuner

from benchmarks.peers import common


def main() -> None:
    job = common.read_job()
    x, y, x_val, y_val = common.load_data()

    def build(hp: Any) -> Any:
        widths = [hp.Int(f"width{n}", 32, 512, sampling="log") for n in range(3)]
        config = {
            "learning_rate": hp.Float("learning_rate", 1e-4, 1e-1, sampling="log"),
            "init_stddev": hp.Float("init_stddev", 0.005, 1, sampling="log"),
            "hidden_sizes": widths[: hp.Int("depth", 1, 3)],
            "activation": hp.Choice("activation", ["relu", "sigmoid", "tanh"]),
            "loss": hp.Choice("loss", ["cross_entropy", "mse"]),
        }
        options = {"metrics": ["accuracy"], "steps_per_execution": 64}
        return common.build(config, x.shape[1], y.shape[1], None, **options)

    def on_epoch_end(epoch: int, logs: dict[str, float]) -> None:
        common.note_epoch(logs["val_accuracy"])

    tuner = keras_tuner.Hyperband(
        build, "val_accuracy", job["epochs"], factor=3, seed=job["seed"] + 1
    )
    tuner.search(
        x,
        y,
        batch_size=job["batch_size"],
        validation_data=(x_val, y_val),
        validation_batch_size=len(x_val),
        verbose=0,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)],
    )


if __name__ == "__main__":
    main()
