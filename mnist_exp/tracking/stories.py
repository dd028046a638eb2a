"""What happened to a run or a sweep, in words: names, descriptions and the order of the table."""

import re
import struct

from mnist_exp.spec.params import describe
from mnist_exp.spec.sweep import badness
from mnist_exp.store.history import Standing
from mnist_exp.store.records import Run, Sweep, test_name
from mnist_exp.store.summary import Summary
from mnist_exp.text import metric_words, plural, show_score
from mnist_exp.tracking.target import runs_link
from mnist_exp.trainers.catalogue import title

LONGEST_TAG = 8000
OUR_WORDS = re.compile(
    r"(\*\*Warning:\*\* .*\n\n)*(\*\*(Winner|Best so far): trial |No complete trial\.).*?"
    r" trials?, (running|interrupted|complete|failed)\.( See `report.html` under Artifacts\.)?"
    r"( (\[The report\]\S* · )?\[All trials\]\(\S*?\))?"
    r"|(Trial|Seed) \d+,? .*?\[All trials\]\(\S*?\)"
)


def name(sweep: Sweep, run: Run, standing: Standing | None) -> str:
    """The verdict comes first, since the table cuts long names."""
    network = title(sweep.trainer, run.config, sweep.swept)[:80]
    if run.kind == "confirm":
        return f"confirm trial {run.trial}, seed {run.seed}"
    if run.kind == "train":
        return f"seed {run.seed}: {network}".rstrip(": ")
    verdict = standing.word if standing else "pruned" if run.state == "pruned" else ""
    return f"trial {run.trial}: {', '.join(filter(None, [verdict, network]))}".rstrip(": ")


def order(sweep: Sweep, run: Run, standing: Standing | None) -> str:
    """Text that sorts the winner first, then finalists, complete trials and pruned ones."""
    if standing:
        return f"0-{standing.place:04d}"
    if run.score is None:
        return f"3-{run.trial:06d}"
    bits = struct.unpack(">Q", struct.pack(">d", badness(sweep.goal, run.score)))[0]
    # With these flipped, a float's bits sort as its value does.
    rising = bits ^ (2**64 - 1 if bits >> 63 else 2**63)
    return f"{1 if run.outcome else 2}-{rising:020d}"


def of_run(
    sweep: Sweep, run: Run, standing: Standing | None, experiment_id: str, parent_id: str | None
) -> str:
    table = f"[All trials]({runs_link('', experiment_id, ranked=bool(parent_id))[1:]})"
    result = f"[The result]({_run_link(experiment_id, parent_id)}) · " if parent_id else ""
    return f"{as_text(_sentence(sweep, run, standing))} {result}{table}"


def _sentence(sweep: Sweep, run: Run, standing: Standing | None) -> str:
    who = {
        "trial": f"Trial {run.trial}",
        "confirm": f"Trial {run.trial}, run again on a fresh seed,",
        "train": f"Seed {run.seed}",
    }[run.kind]
    if run.score is None:
        going = {
            "running": "is under way",
            "interrupted": "was interrupted; the sweep runs it again",
        }
        return f"{who} {going.get(run.state) or f'{run.state}: {run.reason}'}."
    scored = f"{sweep.metric} {show_score(run.score)}"
    if run.state == "pruned":
        when = f"epoch {run.curve[-1].epoch:.3g}" if sweep.data else f"yield {run.curve[-1].step}"
        return f"{who} was pruned at {when}: with {scored}, it was behind most others there."
    if (tested := run.test.get(test_name(sweep.metric))) is not None:
        scored += f", and {show_score(tested)} on the test set"
    if standing is None:
        return f"{who} completed with {scored}."
    verdict = "won" if standing.place == 0 else "was a finalist"
    if standing.finalist is None:
        return f"{who} {verdict}, with the best score: {scored}."
    mean, count = standing.finalist.mean, plural(standing.finalist.count, "fresh seed")
    if mean is None:
        return f"{who} {verdict} with {scored}, but diverged or failed on a fresh seed."
    why = "the best of the finalists" if standing.place == 0 else f"behind trial {standing.winner}"
    return f"{who} {verdict}: {scored} in the search, and {show_score(mean)} on {count}, {why}."


def of_sweep(summary: Summary) -> str:
    """Markdown, result first: the UI clips it to a few lines."""
    experiment_id, best = summary.experiment_id or "", summary.best
    progress = f"{summary.progress}, {summary.state}."
    links = f"[All trials]({runs_link('', experiment_id)[1:]})"
    if best is None:
        return f"No complete trial. {progress} {links}"
    result = f"**{'Best so far' if best.provisional else 'Winner'}: trial {best.trial}**"
    result += f", {as_text(summary.metric)} {show_score(best.score)}"
    if best.test_score is not None:
        result += f", test {as_text(metric_words(summary.metric))} {show_score(best.test_score)}"
    if best.test_interval:
        low, high = map(show_score, best.test_interval)
        result += f" (95%: {low} to {high}, from {best.test_count:,} rows)"
    if not best.provisional:
        page = _run_link(experiment_id, summary.parent_run_id)
        links = f"[The report]({page}/artifacts/report.html) · {links}"
    settings = (describe(best.params, [name]) for name in summary.swept if name in best.params)
    params = ", ".join(f"`{' '.join(each.replace('`', ' ').split())}`" for each in settings)
    warnings = "".join(f"**Warning:** {as_text(each)}\n\n" for each in summary.warnings)
    return f"{warnings[:4000]}{result}. {params[:2000]}. {progress} {links}"


def in_place_of_ours(shown: str, ours: str) -> str:
    """`shown` is the description that MLflow has now, to which users may have added."""
    if found := OUR_WORDS.search(shown):
        merged = shown[: found.start()] + ours + shown[found.end() :]
    else:
        merged = f"{ours}\n\n{shown}".strip()
    return merged if len(merged) <= LONGEST_TAG else shown  # the user's words come first


def as_text(words: str) -> str:
    """So that no name from the data is taken for Markdown."""
    words = " ".join(words.replace("`", "'").split())
    return re.sub(r"([\\*\[\]<>#|~&!@])|(:)(?=\S)|(?<![^\W_])(_)|(_)(?![^\W_])", r"\\\g<0>", words)


def _run_link(experiment_id: str, run_id: str | None) -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}"
