"""KerasTuner on given configs, in one process, with no MLflow."""

from typing import Any

import keras_tuner

from benchmarks.peers import common


def main() -> None:
    job = common.read_job()
    x, y, x_val, y_val = common.load_data()

    def build(hp: Any) -> Any:
        config = job["configs"][hp.Choice("config", list(range(job["trials"])))]
        options = {"metrics": ["accuracy"], "steps_per_execution": 64}
        return common.build(config, x.shape[1], y.shape[1], job["model"], **options)

    keras_tuner.GridSearch(build, "val_accuracy").search(
        x,
        y,
        epochs=job["epochs"],
        batch_size=job["batch_size"],
        validation_data=(x_val, y_val),
        validation_batch_size=1024,
        verbose=0,
    )


if __name__ == "__main__":
    main()
