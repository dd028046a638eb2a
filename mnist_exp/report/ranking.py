"""What a chart needs to know of the metric that ranks a sweep."""

from typing import NamedTuple

from mnist_exp.spec.sweep import Goal
from mnist_exp.store.records import Sweep
from mnist_exp.tasks.catalogue import task_of


class Ranking(NamedTuple):
    name: str
    goal: Goal
    is_built_in: bool  # then it ends at 1 if it is maximized, and else at 0

    @classmethod
    def of(cls, sweep: Sweep) -> "Ranking":
        metrics = task_of(sweep.data.inputs).metrics if sweep.data else ()
        return cls(sweep.metric, sweep.goal, any(each.name == sweep.metric for each in metrics))
