"""Optuna in memory, on a function that returns at once, with each trial logged to MLflow."""

import mlflow
import optuna

from benchmarks.peers import common


def objective(trial: optuna.Trial) -> float:
    value = (trial.suggest_float("x", -10, 10) - 2) ** 2 + trial.suggest_int("n", 1, 9)
    with mlflow.start_run():
        mlflow.log_params(trial.params)
        mlflow.log_metric("value", value)
    return value


if __name__ == "__main__":
    job = common.read_job()
    mlflow.set_tracking_uri(job["tracking_uri"])
    mlflow.set_experiment(experiment_id=job["experiment"])
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study().optimize(objective, job["trials"])
