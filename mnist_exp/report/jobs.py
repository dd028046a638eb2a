"""The report as a job for a child process, which keeps matplotlib's settings out of the caller."""

from typing import TYPE_CHECKING

from mnist_exp.store.history import History

if TYPE_CHECKING:
    from mnist_exp.training.model import Model


def render_report(
    _: object, history: History, model: "Model | None", importance: dict[str, float]
) -> bytes:
    from mnist_exp.report import page

    return page.render(history, model, importance).encode()
