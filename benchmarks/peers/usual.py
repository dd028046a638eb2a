"""Optuna + Keras + MLflow as tutorials use them: one process, arrays, default settings."""

from typing import Any

import keras
import mlflow
import optuna

from benchmarks.peers import common


def main() -> None:
    job = common.read_job()
    x, y, x_val, y_val = common.load_data()
    mlflow.set_tracking_uri(job["tracking_uri"])

    def objective(trial: Any) -> float:
        def on_epoch_end(epoch: int, logs: dict[str, float]) -> None:
            mlflow.log_metrics(logs, step=epoch)
            common.note_epoch(logs["val_accuracy"])
            trial.report(logs["val_accuracy"], epoch)
            if not job["configs"] and trial.should_prune():
                raise optuna.TrialPruned

        config = common.suggest(trial, job)
        keras.backend.clear_session()
        with mlflow.start_run(experiment_id=job["experiment"]):
            mlflow.log_params(config)
            model = common.build(config, x.shape[1], y.shape[1], metrics=["accuracy"])
            history = model.fit(
                x,
                y,
                batch_size=job["batch_size"],
                epochs=job["epochs"],
                validation_data=(x_val, y_val),
                verbose=0,
                callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=on_epoch_end)],
            ).history
            mlflow.log_figure(common.draw_curves(history), "curves.png")
        return float(max(history["val_accuracy"]))

    sampler = optuna.samplers.TPESampler(seed=job["seed"])
    optuna.create_study(direction="maximize", sampler=sampler).optimize(objective, job["trials"])


if __name__ == "__main__":
    main()
