"""The commands."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from mnist_exp.cli import options as o
from mnist_exp.errors import TrackingError

app = typer.Typer(
    help="Tune a network or any function, log every trial to MLflow, and export the winner.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, and so passwords
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _result(as_json: bool, content: Any, text: str) -> None:
    import msgspec

    print(msgspec.json.encode(content).decode() if as_json else text, flush=True)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mnist-exp {version('mnist-exp')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def sweep(
    file: o.File,
    trials: Annotated[int | None, typer.Option(help="Trials in all, earlier ones too.")] = None,
    timeout: Annotated[str | None, typer.Option(help="End within this time: 10m.")] = None,
    workers: o.Workers = None,
    name: o.Name = None,
    data: o.Data = None,
    label: o.Label = None,
    settings: o.Set = None,
    scheduler: o.Scheduler = None,
    accept_code_change: Annotated[
        bool, typer.Option("--accept-code-change", help="Go on although your code was edited.")
    ] = False,
    dry_run: o.DryRun = False,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Run a sweep, or continue the one of that name."""
    from mnist_exp.commands.request import Request

    changes = o.overrides(settings, label, name=name, trials=trials, timeout=timeout)
    where = {"store": store, "tracking_uri": tracking_uri, "scheduler": scheduler}
    request = Request.of(
        file, data, changes, workers=workers, accept_code_change=accept_code_change, **where
    )

    from mnist_exp.cli import live, text
    from mnist_exp.commands import sweeping
    from mnist_exp.commands.reading import Sweeps

    if dry_run:
        plan = sweeping.dry_run(request)
        return _result(as_json, plan, text.dry_run(plan))
    sweeps, progress = Sweeps(store, tracking_uri), live.progress()
    try:
        swept = sweeping.run(request, progress)
    except KeyboardInterrupt:
        if progress.record:
            summary = sweeps.status(request.spec.name)
            _result(as_json, summary, text.status(summary))
        _note("Interrupted. Run the same command to go on.")
        raise
    closing = text.closing(swept.summary, sweeps.target, store)
    _result(as_json, swept.summary, closing)
    return sweeping.raise_any_failure(swept)


@app.command()
def train(
    file: o.File,
    seeds: Annotated[int, typer.Option(help="How many seeds, counting up from the file's.")] = 1,
    test: Annotated[bool, typer.Option(help="Whether to score on the test set.")] = True,
    output: o.Output = None,
    workers: o.Workers = None,
    name: o.Name = None,
    data: o.Data = None,
    label: o.Label = None,
    settings: o.Set = None,
    scheduler: o.Scheduler = None,
    dry_run: o.DryRun = False,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Train one config: a recipe, an exported best.yaml, or any file with no ranges."""
    from mnist_exp.commands.request import Request

    where = {"store": store, "tracking_uri": tracking_uri, "scheduler": scheduler}
    request = Request.of(
        file, data, o.overrides(settings, label, name=name), workers=workers, **where
    )

    from mnist_exp.cli import live, text
    from mnist_exp.commands import sweeping, training

    if dry_run:
        training.check(request, seeds)
        plan = sweeping.dry_run(request)
        return _result(as_json, plan, text.dry_run(plan))
    trained = training.run(request, seeds, test, output, live.progress())
    _result(as_json, trained.summary, text.trained(trained.summary))
    if output and trained.history.result:
        _note(f"The result is in {output}.")
    return training.raise_any_failure(trained)


@app.command("list")
def list_sweeps(
    store: o.Store = None, tracking_uri: o.TrackingUri = None, as_json: o.Json = False
) -> None:
    """List the sweeps in the store, and on the server if one is given."""
    from mnist_exp.cli import text
    from mnist_exp.commands.reading import Sweeps

    sweeps = Sweeps(store, tracking_uri)
    local, problems = sweeps.local()
    found = {summary.name: summary for summary in local}
    try:
        found |= {each.name: each for each in sweeps.remote() if each.name not in found}
    except TrackingError as error:
        if not found:
            raise
        _note(f"{error} These are the store's sweeps only.")
    for problem in problems:
        _note(problem)
    summaries = list(found.values())
    _result(as_json, {"sweeps": summaries, "unreadable": problems}, text.listing(summaries))


@app.command()
def status(
    name: o.SweepName,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Show a sweep's progress and best trials."""
    from mnist_exp.cli import text
    from mnist_exp.commands.reading import Sweeps

    summary = Sweeps(store, tracking_uri).status(name)
    _result(as_json, summary, text.status(summary))


@app.command()
def export(
    name: o.SweepName,
    output: o.Output = None,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Print the best config; with -o, write it with the model, the report and the trials."""
    import msgspec

    from mnist_exp.commands.reading import Sweeps

    found = Sweeps(store, tracking_uri).export(name, output, _note)
    if not found.history.result:
        _note("This export is provisional: the sweep has not ended, so nothing is confirmed.")
    extras = {"config": found.config, "files": [str(path) for path in found.files]}
    _result(as_json, msgspec.structs.asdict(found.summary) | extras, found.config.rstrip())
    if output:
        _note(f"Wrote {', '.join(path.name for path in found.files)} to {output}.")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `export -o`.")],
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="A table, arrays, pictures or a folder.")
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Predict a column unlike training.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Predict new rows or pictures with an exported model. Writes CSV."""
    from mnist_exp.commands.predicting import ExportedModel

    with closing(ExportedModel(model)) as exported:
        predictions = exported.predict(inputs, force)
    for note in predictions.notes:
        _note(note)
    if as_json:
        return _result(True, {"predictions": predictions.records()}, "")
    return predictions.write_csv(sys.stdout)


@app.command()
def ui(
    name: Annotated[str | None, typer.Argument(help="A sweep; default: the latest.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: the first free one from 5051.")
    ] = None,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Serve the MLflow UI on the local store, on loopback, and print the link."""
    from mnist_exp.commands import browsing
    from mnist_exp.commands.reading import Sweeps

    browsing.run(
        Sweeps(store, tracking_uri),
        name,
        port,
        show=lambda link: _result(as_json, {"url": link}, link),
        note=_note,
    )


@app.command()
def init(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("sweep.yaml"),
    data: o.Data = None,
    label: o.Label = None,
    settings: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Write a commented sweep file to start from."""
    from mnist_exp.commands import starting

    starting.write(file, data, o.overrides(settings, label), _note)
    _result(as_json, {"file": str(file)}, f"Wrote {file}. Next: mnist-exp sweep {file}")
