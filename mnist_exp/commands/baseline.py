"""The linear model that a winner is held against, fitted beside the last trials."""

from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.errors import Error, last_line
from mnist_exp.portable.predictor import Temperature
from mnist_exp.processes.pool import ONE_THREAD, Pool
from mnist_exp.tasks.metrics import Metric, Predicted
from mnist_exp.tasks.protocol import Task

MOST_VALUES, FEWEST_ROWS = 2e7, 1000  # rows x inputs x outputs: more would slow the sweep
UNUSED = ("pandas", "pyarrow", "rich")  # scikit-learn imports these if it finds them


class LinearBaseline:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        count = max(FEWEST_ROWS, int(MOST_VALUES / data.inputs.size / data.task.outputs))
        self.rows = np.random.default_rng(0).permutation(data.splits.learning)[:count]
        self._pool: Pool | None = None
        self._job: Future[tuple[Array, Array]] | None = None

    def start(self) -> Future[tuple[Array, Array]]:
        if self._job is None:
            x, x_test = map(self.data.varying_x, (self.rows, self.data.splits.test))
            self._pool = Pool(1, "mnist_exp.tasks.linear", ONE_THREAD, UNUSED)
            self._job = self._pool.submit(_fit, self.data.task, x, self.data.y[self.rows], x_test)
        return self._job

    def predicted(self, metric: Metric, note: Callable[[str], None]) -> Predicted | None:
        """For the test rows, with the decision rule that suits the metric. None if it failed."""
        try:
            fitted, values = self.start().result()
        except (Error, RuntimeError, MemoryError) as error:  # all that a pool passes on
            note(f"The linear baseline could not be fitted ({last_line(error)}).")
            return None
        task, y = self.data.task, self.data.y[self.rows]
        at_real_rates = Temperature(1.0, [0.0] * task.outputs)
        return task.decided(values, task.decision(metric, at_real_rates, fitted, y, y))

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def _fit(_: object, task: Task, x: Array, y: Array, x_test: Array) -> tuple[Array, Array]:
    from mnist_exp.tasks import linear

    return linear.predictions(task, x, y, x_test)
