"""mnist-exp against its peers, on the same work, one after the other."""

import shutil
import statistics
import sys
import timeit
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks import measure, workloads
from benchmarks.measure import BIN, Timing
from benchmarks.workloads import WORKLOADS, Workload
from mnist_exp import cache, machine
from mnist_exp.trainers.dense.network import count_weights
from mnist_exp.trainers.dense.trainer import DenseTrainer
from mnist_exp.workers.local import LocalWorkers

# Workload -> how many seeds each tool gets. The slow peers get one.
PLAN = {
    "given": {"cold": 3, "cli": 3, "tuned": 3, "usual": 1},
    "search": {"cli": 10, "tuned": 5, "usual": 1, "hyperband": 1},
    "tiny": {"cold": 3, "cli": 3, "tuned": 3, "python": 1},
    "server": {"cold": 3, "cli": 3, "tuned": 3},
}
SHORT_PLAN = {"cli": 1, "tuned": 1}
OURS = ("cli", "python", "cold")  # `cold` is the command with no traced graph in its cache
WHOLE_SEEDS, GOAL = 3, 0.98  # later seeds of `search` stop at that accuracy
API = "import mnist_exp; mnist_exp.sweep('sweep.yaml')"


@dataclass(frozen=True)
class Result:
    timing: Timing
    epochs: list[tuple[float, float]]  # seconds from the start, validation accuracy

    @property
    def best(self) -> float:
        return max(accuracy for _, accuracy in self.epochs)

    def time_to(self, accuracy: float) -> float | None:
        return min((when for when, reached in self.epochs if reached >= accuracy), default=None)


def run_tool(tool: str, work: Workload, seed: int, folder: Path, server: str | None) -> Result:
    from mlflow import MlflowClient

    def epochs() -> list[tuple[float, float]]:
        if tool in OURS:
            points = (point for run in measure.stored_runs(folder) for point in run.curve)
            return [(p.time, p.values["val_accuracy"]) for p in points if p.epoch % 1 == 0]
        lines = (folder / "epochs.txt").read_text().splitlines()
        return [(float(when), float(accuracy)) for when, accuracy in map(str.split, lines)]

    def is_done() -> bool:
        return seed >= WHOLE_SEEDS and any(accuracy >= GOAL for _, accuracy in epochs())

    folder.mkdir()
    (folder / "epochs.txt").touch()
    if tool == "cold":
        shutil.rmtree(cache.folder() / "graphs", ignore_errors=True)
    if tool in OURS:
        workloads.write(work, seed, folder)
        command = [str(BIN / "mnist-exp"), "sweep", "sweep.yaml", "--tracking-uri", server or ""]
        command = [sys.executable, "-c", API] if tool == "python" else command
    else:
        # mnist-exp keeps an empty MLflow database in its cache, so the peers get theirs ready too.
        uri = server or f"sqlite:///{folder}/mlflow.db"
        experiment = MlflowClient(uri).create_experiment(
            folder.name, None if server else str(folder)
        )
        workloads.write(work, seed, folder, tracking_uri=uri, experiment=experiment)
        command = [sys.executable, "-m", f"benchmarks.peers.{tool}", "job.json"]
    timing = measure.timed(command, folder, until=is_done)
    (folder / "split.npz").unlink()
    return Result(timing, [(when - timing.started, accuracy) for when, accuracy in epochs()])


def peak_flops() -> float:
    """Of one core, on large float32 products through TensorFlow."""
    with LocalWorkers(1, DenseTrainer.environment) as worker:
        return worker.call(_time_products)


def _time_products(_: object) -> float:
    import tensorflow as tf

    matrix = tf.random.normal((1536, 1536))
    return 2 * 1536**3 / min(timeit.repeat(lambda: tf.matmul(matrix, matrix), repeat=15, number=1))


def floor_seconds(work: Workload, seed: int, scratch: Path) -> float:
    data = workloads.dataset(work.data, scratch)
    inputs, flops = int(data.varying.sum()), 0
    for config in workloads.given_configs(work.trials, seed):
        weights = count_weights(inputs, tuple(config["hidden_sizes"]), data.task.outputs)
        first = inputs * config["hidden_sizes"][0]  # no gradient flows back through it
        flops += (6 * weights - 2 * first) * len(data.splits.train)
        flops += 2 * weights * len(data.splits.validation)
    return flops * work.epochs / peak_flops() / machine.usable_cores()


def compare(name: str, scratch: Path, seeds: int | None, tools: list[str] | None) -> None:
    work = WORKLOADS[name]
    counts = PLAN.get(name, SHORT_PLAN)
    plan = {t: min(n, seeds or n) for t, n in counts.items() if not tools or t in tools}
    results: dict[str, list[Result]] = {tool: [] for tool in plan}
    with measure.mlflow_server(scratch) if work.on_server else nullcontext() as server:
        for seed in range(max(plan.values())):  # in turn, so that noise falls on all alike
            for tool in (tool for tool, count in plan.items() if seed < count):
                result = run_tool(tool, work, seed, scratch / f"{name}-{tool}-{seed}", server)
                print(
                    f"  {tool} seed {seed}: {result.timing.seconds:.1f} s, {result.best:.4f}",
                    file=sys.stderr,
                )
                results[tool].append(result)
    print(f"\n{name}\n")
    print("| tool | runs | seconds | over cli | best accuracy ", end="")
    print("| first epoch | to 97.5% | to 98% | GB: largest, all |")
    print("|---" * 9 + "|")
    for tool, own in results.items():
        print(_row(tool, own, results.get("cli", own)))
    if work.is_given:
        floors = [floor_seconds(work, seed, scratch) for seed in range(max(plan.values()))]
        print(f"| floor | | {statistics.fmean(floors):.1f} |" + " |" * 6, flush=True)


def _row(tool: str, own: list[Result], ours: list[Result]) -> str:
    whole = own[:WHOLE_SEEDS]
    seconds = [result.timing.seconds for result in whole]
    base = [result.timing.seconds for result in ours[: len(whole)]]
    ratios = [theirs / mine for theirs, mine in zip(seconds, base, strict=True)]
    spread = (
        f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(own) > 1 and own is not ours else ""
    )

    def median_time(accuracy: float) -> str:
        """A run that never gets there counts with its whole length."""
        reached = [result.time_to(accuracy) for result in own]
        times = [result.time_to(accuracy) or result.timing.seconds for result in own]
        hits = len(reached) - reached.count(None)
        count = f" ({hits} of {len(own)})" if hits < len(own) else ""
        return f"{statistics.median(times):.1f}{count}" if hits else "never"

    memory = [
        max(getattr(r.timing, k) for r in own) / 1e9 for k in ("largest_process", "all_processes")
    ]
    cells = [
        tool,
        str(len(own)),
        f"{statistics.fmean(seconds):.1f}",
        f"{sum(seconds) / sum(base):.2f}x{spread}",
        f"{statistics.fmean(result.best for result in whole):.4f}",
        *map(median_time, (0, 0.975, GOAL)),
        "{:.2f}, {:.2f}".format(*memory),
    ]
    return f"| {' | '.join(cells)} |"
