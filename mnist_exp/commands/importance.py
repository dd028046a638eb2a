"""Which columns matter: how much worse the validation score gets when each is shuffled."""

from mnist_exp.arrays import Array
from mnist_exp.data.dataset import Dataset
from mnist_exp.portable.predictor import Calibration, Decision
from mnist_exp.search.runner import Runner
from mnist_exp.spec.params import Config
from mnist_exp.store.records import Run
from mnist_exp.tasks.protocol import Task
from mnist_exp.trainers.protocol import ModelTrainer

# By the cost model, it may take this share of all training, within these bounds.
SHARE, LEAST_SECONDS, MOST_SECONDS = 0.5, 3, 20


def of_columns(data: Dataset, run: Run, saved: bytes, runner: Runner) -> dict[str, float]:
    """The rise in log loss or RMSE, the largest first."""
    assert run.outcome is not None
    columns, plan = data.inputs_by_column(), runner.trainer.plan(run.config)
    if data.inputs.image or len(columns) * plan.measure_seconds > _allowance(runner):
        return {}
    model, y = (run.config, saved, run.outcome.calibration), data.y[data.splits.validation]
    losses = runner.call(_losses, model, data.task, y, list(columns.values()))
    rises = {name: loss - losses[0] for name, loss in zip(columns, losses[1:], strict=True)}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _allowance(runner: Runner) -> float:
    runs = (run for run in runner.record.runs.values() if run.curve)
    trained = sum(runner.trainer.plan(run.config).seconds(run.curve[-1].step) for run in runs)
    return min(max(SHARE * trained, LEAST_SECONDS), MOST_SECONDS)


def _losses(
    trainer: ModelTrainer,
    model: tuple[Config, bytes, Calibration],
    task: Task,
    y: Array,
    columns: list[Array],
) -> list[float]:
    """With nothing shuffled, and then with each column."""
    found = trainer.shuffled_predictions(*model, [columns[0][:0], *columns])
    return [task.smooth.value(task.decided(values, Decision()), y) for values in found]
