"""`ui`: the link to a sweep's runs, and a local server behind it where one is needed."""

from collections.abc import Callable

from mnist_exp.commands.reading import Sweeps
from mnist_exp.store.loading import stored_sweeps
from mnist_exp.tracking import ui
from mnist_exp.tracking.target import runs_link


def run(
    sweeps: Sweeps,
    name: str | None,
    port: int | None,
    show: Callable[[str], None],
    note: Callable[[str], None],
) -> None:
    target = sweeps.target
    if name:
        sweeps.status(name)  # raises if there is none
    logged = [
        (sweep.started, links.experiment_id)
        for sweep, folder in stored_sweeps(sweeps.store)
        if name in (None, sweep.name)
        and (links := folder.links()).uri == target.address
        and links.experiment_id
    ]

    def announce(server: str) -> None:
        show(runs_link(server, max(logged)[1]) if logged else server)

    if target.is_server:
        note("The tracking server has a UI of its own:")
        return announce(target.address)
    if not logged:
        note(f"No sweep has logged to {target} yet. Try `mnist-exp sweep quickstart`.")
    port = ui.choose_port(port)
    note(f"Starting the MLflow UI on {target}; Ctrl-C stops it.")
    return ui.serve(target, port, announce)
