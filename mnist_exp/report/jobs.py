"""The report as a job for a child process, which keeps its libraries out of the caller."""

from typing import TYPE_CHECKING

from mnist_exp.store.history import History

if TYPE_CHECKING:
    from mnist_exp.training.model import Model

# Optuna's importance module loads these if it can, for a second, though PED-ANOVA needs neither.
UNUSED_BY_REPORT = ("sklearn", "scipy")


def analyse(_: object, history: History, model: "Model | None") -> tuple[dict[str, float], bytes]:
    """The params' importance, and report.html."""
    from mnist_exp.report import page
    from mnist_exp.search import study

    importance = study.importance(history)
    return importance, page.render(history, model, importance).encode()
