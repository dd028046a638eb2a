"""The commands."""

import io
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from mnist_exp.cli import options as o
from mnist_exp.cli.output import note, result
from mnist_exp.errors import InputError, TrackingError
from mnist_exp.text import printable

app = typer.Typer(
    help="Tune a network or any function, log every trial to MLflow, and export the winner.",
    epilog="\b\nExample:\n  mnist-exp sweep quickstart",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, and so passwords
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(example: str, name: str | None = None) -> Any:
    # The mark keeps the line from being wrapped.
    return app.command(name, epilog=f"\b\nExample:\n  mnist-exp {example}")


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


@command("sweep churn.csv --label churn")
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
    detach: Annotated[bool, typer.Option("--detach", help="Go on in the background.")] = False,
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

    from mnist_exp.cli import detaching, live, text
    from mnist_exp.commands import sweeping
    from mnist_exp.commands.reading import Sweeps

    if dry_run:
        plan = sweeping.dry_run(request)
        return result(as_json, plan, text.dry_run(plan))
    sweeps, progress = Sweeps(store, tracking_uri), live.progress()
    if detach:
        name = request.spec.name
        pid, log = detaching.start(sweeps.store, name)
        steps = [f"  {text.command(word, name, store)}" for word in ("status", "stop")]
        lines = [f"`{name}` runs in the background, and writes to {log}", *steps]
        return result(as_json, {"name": name, "pid": pid, "log": str(log)}, "\n".join(lines))
    try:
        swept = sweeping.run(request, progress)
    except KeyboardInterrupt:
        if progress.record:
            summary = sweeps.status(request.spec.name)
            result(as_json, summary, text.status(summary))
        note("Interrupted. Run the same command to go on.")
        raise
    closing = text.closing(swept.summary, sweeps.target, store)
    result(as_json, swept.summary, closing)
    return sweeping.raise_any_failure(swept)


@command("train best/best.yaml --seeds 5")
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
        return result(as_json, plan, text.dry_run(plan))
    trained = training.run(request, seeds, test, output, live.progress())
    result(as_json, trained.summary, text.trained(trained.summary))
    if output and trained.history.result:
        note(f"The result is in {output}.")
    return training.raise_any_failure(trained)


@command("list --json", "list")
def list_sweeps(
    store: o.Store = None, tracking_uri: o.TrackingUri = None, as_json: o.Json = False
) -> None:
    """List the sweeps and `train` runs in the store, and the sweeps on any server."""
    from mnist_exp.cli import text
    from mnist_exp.commands.reading import Sweeps

    sweeps = Sweeps(store, tracking_uri)
    local, problems = sweeps.local()
    found = {each.name: each for each in local if each.kind == "sweep"}
    trainings = [each for each in local if each.kind == "train"]
    try:
        found |= {each.name: each for each in sweeps.remote() if each.name not in found}
    except TrackingError as error:
        if not local:
            raise
        note(f"{error} These are the store's sweeps only.")
    for problem in problems:
        note(problem)
    summaries = list(found.values())
    result(
        as_json,
        {"sweeps": summaries, "trainings": trainings, "unreadable": problems},
        text.listing(summaries + trainings),
    )


@command("status quickstart")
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
    result(as_json, summary, text.status(summary))


@command("export quickstart -o best")
def export(
    name: o.SweepName,
    output: o.Output = None,
    trial: Annotated[int | None, typer.Option(help="This trial in place of the winner.")] = None,
    smallest: Annotated[
        bool, typer.Option("--smallest", help="The smallest model within noise of the best.")
    ] = False,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Print the best config; with -o, write it with the model, the report and the trials."""
    import msgspec

    from mnist_exp.commands.reading import Sweeps

    if smallest and trial is not None:
        raise InputError("Give --trial or --smallest, not both.")
    if smallest or trial is not None:
        from mnist_exp.cli import live
        from mnist_exp.commands import other_trial

        found = other_trial.export(name, trial, output, live.progress(), store, tracking_uri)
        for warning in found.summary.warnings if output else ():
            note(f"Warning: {warning}")
    else:
        found = Sweeps(store, tracking_uri).export(name, output, note)
        if not found.history.result:
            note("This export is provisional: the sweep has not ended, so nothing is confirmed.")
    extras = {"config": found.config, "files": [str(path) for path in found.files]}
    result(as_json, msgspec.structs.asdict(found.summary) | extras, found.config.rstrip())
    if output:
        note(f"Wrote {', '.join(path.name for path in found.files)} to {output}.")


@command("predict best new.csv > predictions.csv")
def predict(
    model: o.Export,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="A table, arrays, pictures or a folder.")
    ],
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Predict new rows or pictures with an exported model. Writes CSV."""
    from mnist_exp.commands.predicting import ExportedModel

    with closing(ExportedModel(model)) as exported:
        predictions = exported.predict(inputs, force)
    for line in predictions.notes:
        note(line)
    if as_json:
        return result(True, {"predictions": predictions.records()}, "")
    if not sys.stdout.isatty():  # a file gets the labels exactly as they were spelled
        return predictions.write_csv(sys.stdout)
    predictions.write_csv(table := io.StringIO())
    return print(printable(table.getvalue()), end="")


@command("evaluate best labelled.csv")
def evaluate(
    model: o.Export,
    data: Annotated[str, typer.Argument(help="Labelled data; of a set with a test part, that.")],
    label: o.Label = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Score an exported model on labelled data."""
    from mnist_exp.cli import text
    from mnist_exp.commands import evaluating

    found = evaluating.run(model, data, label, force)
    for line in found.notes:
        note(line)
    result(as_json, found.plain(), text.evaluation(found))


@command("stop quickstart")
def stop(name: o.SweepName, store: o.Store = None, as_json: o.Json = False) -> None:
    """Stop a running sweep as Ctrl-C would, and wait until it has."""
    from mnist_exp.cli import text
    from mnist_exp.commands import managing
    from mnist_exp.commands.reading import Sweeps

    sweeps = Sweeps(store, None)
    was_running, again = managing.stop(sweeps, name), text.command("sweep", name, store)
    note(f"Stopped. To go on: {again}" if was_running else f"`{name}` was not running.")
    summary = sweeps.status(name)
    result(as_json, summary, text.status(summary))


@command("delete quickstart")
def delete(
    name: o.SweepName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    store: o.Store = None,
    tracking_uri: o.TrackingUri = None,
    as_json: o.Json = False,
) -> None:
    """Remove a sweep from the store and from MLflow."""
    from mnist_exp.commands import managing
    from mnist_exp.commands.reading import Sweeps

    def is_sure(question: str) -> bool:
        if not yes:
            print(printable(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
        return yes or sys.stdin.readline().strip().lower() in ("y", "yes")

    if not managing.delete(Sweeps(store, tracking_uri), name, is_sure):
        raise InputError("Nothing was deleted. Answer y, or pass --yes.")
    result(as_json, {"deleted": name}, f"Deleted `{name}`.")


@command("ui quickstart")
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
        show=lambda link: result(as_json, {"url": link}, link),
        note=note,
    )


@command("init --data churn.csv --label churn")
def init(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("sweep.yaml"),
    source: Annotated[
        Path | None, typer.Option("--from", help="A W&B sweep file to convert.")
    ] = None,
    data: o.Data = None,
    label: o.Label = None,
    settings: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Write a commented sweep file to start from."""
    from mnist_exp.cli import text
    from mnist_exp.commands import starting

    changes, left = o.overrides(settings, label), []
    if source:
        left = starting.convert(file, source, data, changes)
    else:
        starting.write(file, data, changes, note)
    lines = [f"Not carried over: {each}" for each in left]
    lines.append(f"Wrote {file}. Next: {text.command('sweep', str(file))}")
    result(as_json, {"file": str(file), "not_carried_over": left}, "\n".join(lines))
