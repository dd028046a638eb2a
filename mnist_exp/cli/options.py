"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mnist_exp.errors import InputError

if TYPE_CHECKING:
    from mnist_exp.spec.document import Node


def _sweep_files(incomplete: str) -> list[str]:
    from mnist_exp.spec.loader import bundled

    folder = incomplete[: incomplete.rfind("/") + 1]
    paths = Path(folder).iterdir() if Path(folder).is_dir() else ()
    files = [
        folder + path.name + "/" * path.is_dir()
        for path in paths
        if path.is_dir() or path.suffix in (".yaml", ".yml")
    ]
    return [name for name in (*bundled(), *files) if name.startswith(incomplete)]


def _sweep_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from mnist_exp.store.folders import Store
    from mnist_exp.store.loading import stored_sweeps

    names = (sweep.name for sweep, _ in stored_sweeps(Store(ctx.params.get("store"))))
    return sorted(name for name in names if name.startswith(incomplete))


File = Annotated[
    str,
    typer.Argument(
        help="A sweep file, data, a bundled name such as quickstart, or a stored sweep's.",
        autocompletion=_sweep_files,
    ),
]
SweepName = Annotated[str, typer.Argument(help="The sweep's name.", autocompletion=_sweep_names)]
Name = Annotated[str | None, typer.Option(help="A name in place of the file's.")]
Data = Annotated[str | None, typer.Option(help="A data file, folder or named set.")]
Label = Annotated[str | None, typer.Option(help="The column to predict.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one key, as in params.epochs=3."),
]
Workers = Annotated[int | None, typer.Option(help="Worker processes; default: one per core.")]
Scheduler = Annotated[str | None, typer.Option(help="Run on this Dask cluster: tcp://host:8786.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show how the file and data are read.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="A folder for the model.")]
Store = Annotated[
    Path | None, typer.Option(help="The store; default: $MNIST_EXP_STORE, or ./mnist-exp-runs.")
]
TrackingUri = Annotated[
    str | None, typer.Option(help="An MLflow server; default: $MLFLOW_TRACKING_URI, or the store.")
]
Export = Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `export -o`.")]
Force = Annotated[bool, typer.Option("--force", help="Accept a column that is unlike training.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def overrides(
    settings: list[str] | None, label: str | None = None, **named: object
) -> "dict[str, Node]":
    from mnist_exp.spec import document

    nodes = {}
    for setting in settings or ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not (key and equals and value):
            raise InputError(f"--set {setting}: write KEY=VALUE, as in --set params.epochs=3.")
        nodes[key] = document.parse(value, f"--set {key}", key, numbered=False)
    for key, given in named.items():
        if given is not None:
            nodes[key] = document.Node(str(given), f"--{key}")
    if label is not None:
        nodes["data.label"] = document.Node(label, "--label")
    return nodes
