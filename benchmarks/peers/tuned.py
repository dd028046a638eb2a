"""Optuna + Keras + MLflow at their best: one single-threaded process per core.

Beyond the usual advice, batches are gathered whole instead of row by row, validation is one
direct call that needs no trace, and each trial reaches MLflow in one batch.
"""

import gc
import math
import multiprocessing
import os
import time
from typing import Any

from benchmarks.peers import common


def work(job: dict[str, Any], index: int, experiment: str, started: Any) -> None:
    import keras
    import optuna
    import tensorflow as tf
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    gc.freeze()
    client = MlflowClient(job["tracking_uri"])
    x, y, x_val, y_val = map(tf.constant, common.load_data())
    count, batch = len(x), job["batch_size"]
    steps = math.ceil(count / batch)
    batches = (
        tf.data.Dataset.range(1)
        .repeat()
        .flat_map(
            lambda _: tf.data.Dataset.from_tensors(tf.random.shuffle(tf.range(count))).rebatch(
                batch
            )
        )
        .map(lambda rows: (tf.gather(x, rows), tf.gather(y, rows)))
    )

    class Validate(keras.callbacks.Callback):  # type: ignore[misc]
        def __init__(self, trial: Any) -> None:
            super().__init__()
            self.trial, self.is_pruned = trial, False
            self.history: dict[str, list[float]] = {"loss": [], "val_loss": [], "val_accuracy": []}

        def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
            outputs = self.model(x_val)
            accuracy = float((outputs.numpy().argmax(1) == y_val.numpy().argmax(1)).mean())
            values = logs["loss"], float(self.model.loss(y_val, outputs)), accuracy
            for series, value in zip(self.history.values(), values, strict=True):
                series.append(value)
            common.note_epoch(accuracy)
            self.trial.report(accuracy, epoch + 1)
            is_early = epoch + 1 < job["epochs"]
            self.is_pruned = not math.isfinite(logs["loss"]) or (
                is_early and self.trial.should_prune()
            )
            self.model.stop_training = self.is_pruned

    def objective(trial: Any) -> float:
        config = common.suggest(trial, job)
        run = client.create_run(experiment).info.run_id
        keras.backend.clear_session(free_memory=False)
        options = {"steps_per_execution": steps, "jit_compile": False}
        model, validate = (
            common.build(config, x.shape[1], y.shape[1], job.get("model"), **options),
            Validate(trial),
        )
        model.fit(
            batches,
            epochs=job["epochs"],
            steps_per_epoch=steps,
            shuffle=False,
            verbose=0,
            callbacks=[validate],
        )
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, epoch)
            for name, series in validate.history.items()
            for epoch, value in enumerate(series)
        ]
        client.log_batch(run, metrics, [Param(name, str(value)) for name, value in config.items()])
        client.log_figure(run, common.draw_curves(validate.history), "curves.png")
        client.set_terminated(run)
        if validate.is_pruned:
            raise optuna.TrialPruned
        return max(validate.history["val_accuracy"])

    sampler = optuna.samplers.TPESampler(
        seed=job["seed"] * 100 + index, multivariate=True, group=True
    )
    halving = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
    pruner = optuna.pruners.NopPruner() if job["configs"] else halving
    study = optuna.load_study(study_name="tuned", storage=journal(), sampler=sampler, pruner=pruner)
    while True:
        with started.get_lock():
            if started.value == job["trials"]:
                return
            started.value += 1
        study.optimize(objective, n_trials=1)


def journal() -> Any:
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    return JournalStorage(JournalFileBackend("journal.log"))


def main() -> None:
    import optuna

    job = common.read_job()
    threads = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")
    os.environ.update(dict.fromkeys(threads, "1"))
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # measured to be the faster setting
    optuna.create_study(study_name="tuned", storage=journal(), direction="maximize")
    context = multiprocessing.get_context("spawn")
    started = context.Value("i", 0)
    workers = [
        context.Process(target=work, args=(job, index, job["experiment"], started))
        for index in range(job["workers"])
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    raise SystemExit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main()
