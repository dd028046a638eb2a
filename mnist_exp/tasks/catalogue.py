"""Tasks and metrics by name."""

from mnist_exp.portable.predictor import Inputs
from mnist_exp.tasks.classification import Classification
from mnist_exp.tasks.protocol import Task
from mnist_exp.tasks.regression import Regression

METRICS = {metric.name: metric for metric in (*Classification.metrics, *Regression.metrics)}


def task_of(inputs: Inputs) -> Task:
    return (
        Regression()
        if inputs.task == "regression"
        else Classification(len(inputs.classes), inputs.positive)
    )
