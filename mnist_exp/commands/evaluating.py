"""Score an export on labelled data."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mnist_exp.commands.predicting import ExportedModel
from mnist_exp.data import labelled
from mnist_exp.tasks.catalogue import task_of
from mnist_exp.tasks.intervals import interval


@dataclass(frozen=True)
class Evaluation:
    count: int
    scores: dict[str, float]  # by each of the task's metrics
    intervals: dict[str, tuple[float, float]]  # 95%, if rows are independent; of the usual metrics
    notes: list[str]

    def plain(self) -> dict[str, object]:
        return {**self.scores, "count": self.count, "intervals": self.intervals}


def run(folder: Path, data: str, label: str | None, force: bool) -> Evaluation:
    with closing(ExportedModel(folder)) as model:
        batch, y = labelled.read(data, model.predictor, label, force)
        task = task_of(model.predictor)
        predicted = task.decided(model.outputs(batch.x), model.predictor.decision)
    scores = {metric.stem: metric.value(predicted, y) for metric in task.metrics}
    intervals = {m.stem: interval(m, predicted, y, np.arange(len(y))) for m in task.usual}
    return Evaluation(len(y), scores, intervals, batch.notes)
