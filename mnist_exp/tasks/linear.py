"""The linear baseline, as a job for a child process: scikit-learn takes a second to load."""

import warnings

import numpy as np
import sklearn.linear_model  # noqa: F401 (loaded ahead of the job)

from mnist_exp.arrays import Array, chunks
from mnist_exp.tasks.protocol import Task

OUTLIER = 5  # deviations


def predictions(task: Task, x: Array, y: Array, x_test: Array) -> tuple[Array, Array]:
    """On the rows that it is fitted on, and on the test rows."""
    x = x.astype(np.float32)
    low, centre, high = np.quantile(x, (0.01, 0.5, 0.99), axis=0).astype(np.float32)
    deviations = np.clip(x, low, high).std(0, dtype=np.float64)
    deviations = np.where(deviations > 0, deviations, np.maximum(np.ptp(x, axis=0), 1e-30) / 2)
    varies = np.ptp(x, axis=0) > 0

    def scaled(rows: Array) -> Array:
        values = (
            np.clip((rows.astype(np.float32) - centre) / deviations, -OUTLIER, OUTLIER) * varies
        )
        return values.astype(np.float32 if task.outputs > 1 else np.float64)  # targets may be huge

    with warnings.catch_warnings(action="ignore"):  # it is stopped before it has fully converged
        model = task.linear_model().fit(fitted := scaled(x), y)

    blocks = chunks(x_test, x_test.shape[1])
    tested = np.concatenate([task.linear_predictions(model, scaled(each)) for each in blocks])
    return task.linear_predictions(model, fitted), tested
