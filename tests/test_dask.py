"""A real scheduler and real workers."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from distributed import Client

import mnist_exp
from tests.support import BIN, Project, assert_mirrored, free_port, kill_tree, python, wait_for

GRID = {"hidden_sizes": {"choices": [[8], [24, 8], [16]]}, "init_stddev": 0.1, "dropout": 0.2}
GRID |= {"learning_rate": {"choices": [0.003, 0.01, 0.03]}, "epochs": 200}
OBJECTIVE = """
import resource
def f(params, seed):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for step in range(1, 11):
        for _ in range(10):
            bytearray(1 << 20)  # 256 pages, unless freed memory is reused
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        yield {"value": params["x"] + 1 / step, "page_faults": faults}
"""
MODEL = """
import keras
def build(params, input_shape, outputs):
    return keras.Sequential([keras.layers.Dense(outputs)])
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self.scheduler = self.start("scheduler", "--port", self.address.rpartition(":")[2])
        self.client = Client(self.address, timeout=120, set_as_default=False)

    def start(self, *args, env=None):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        env = os.environ | (env or {})
        self.processes.append(
            subprocess.Popen([BIN / "dask", *args, *local], cwd=self.folder, env=env, **quiet)
        )
        return self.processes[-1]

    def add_worker(self, threads=1, env=None):
        known = set(self.client.nthreads())
        worker = self.start(
            "worker", self.address, "--no-nanny", "--nthreads", str(threads), env=env
        )
        wait_for(lambda: set(self.client.nthreads()) - known)
        return worker

    def is_clear(self):
        return not any(self.client.has_what().values()) and not any(
            self.client.processing().values()
        )


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.client.close()
    for process in cluster.processes:
        kill_tree(process)


def test_results_equal_local_ones_as_workers_die_and_join(project, cluster, tmp_path):
    local = Project(tmp_path / "local")
    for each in (project, local):
        each.write(GRID, sampler="grid", trials=9, confirm={"top": 1, "seeds": 1})
    expected = local.sweep()["best"]
    first = cluster.add_worker(threads=2)
    process = project.start("sweep", "sweep.yaml", "--scheduler", cluster.address, "--json")
    wait_for(project.ended)
    first.kill()  # the only one: its copy of the data goes with it
    assert len(project.ended()) < 9
    cluster.add_worker(threads=2)
    best = json.loads(project.finish(process).stdout)["best"]
    assert "left or died" in process.err()
    assert best | {"run_id": ""} == expected | {"run_id": ""}
    assert [run["outcome"] for run in project.records()] == [
        run["outcome"] for run in local.records()
    ]
    assert_mirrored(project, project.uri, "sweep")

    # The caller's own client, with halving, so that states pass from leg to leg.
    project.write(trials=8)
    result = mnist_exp.sweep(
        project.path / "sweep.yaml", name="api", scheduler=cluster.client, store=project.store
    )
    assert "pruned" in set(result.trials.state) and cluster.client.status == "running"
    wait_for(cluster.is_clear)


def test_own_code_runs_beside_a_worker_and_leaves_it_as_it_was(project, cluster):
    def look():
        return dict(os.environ), {"tensorflow", "fit", "net"} & set(sys.modules)

    worker = cluster.add_worker(threads=2, env={"MALLOC_TRIM_THRESHOLD_": "65536"})  # as a nanny's
    before = cluster.client.run(look)
    (project.path / "fit.py").write_text(OBJECTIVE)
    (project.path / "net.py").write_text(MODEL)
    (project.path / "fit.yaml").write_text("objective: fit.py:f\nparams: {x: {low: 0, high: 1}}")
    project.write({"hidden_sizes": 1, "init_stddev": 1}, model="net.py:build", trials=2)
    on_cluster = "--scheduler", cluster.address
    swept = project.json("sweep", "fit.yaml", "--trials", 12, *on_cluster)
    assert swept["trials"]["pruned"] > 0 and swept["best"]["scores"]["page_faults"] < 2000
    assert project.sweep(*on_cluster)["best"]["test_accuracy"] > 0.6
    assert cluster.client.run(look) == before
    wait_for(lambda: not psutil.Process(worker.pid).children())


def test_a_paused_worker_is_named(project, cluster):
    cluster.start(
        "worker", cluster.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "10MB"
    )
    process = project.start("sweep", "sweep.yaml", "--scheduler", cluster.address)
    wait_for(lambda: "paused for lack of memory" in process.err(), seconds=60)


@pytest.mark.extra
def test_ctrl_c_and_a_lost_scheduler_leave_a_sweep_that_goes_on(project, cluster):
    project.write({"epochs": 200}, trials=500)
    cluster.add_worker()
    command = ("sweep", "sweep.yaml", "--scheduler", cluster.address)
    process = project.start(*command)
    wait_for(project.ended)
    coordinator = psutil.Process(process.pid)
    assert {helper.nice() for helper in coordinator.children()} == {
        min(19, coordinator.nice() + 10)
    }
    process.send_signal(signal.SIGINT)
    project.finish(process, code=130)
    wait_for(cluster.is_clear)
    assert len(cluster.client.nthreads()) == 1

    done, process = len(project.ended()), project.start(*command)
    wait_for(lambda: len(project.ended()) > done)
    cluster.client.close()
    cluster.scheduler.kill()
    assert "was lost" in project.finish(process, code=1).stderr
    total = len(project.records())
    assert sum(project.sweep("--trials", total)["trials"].values()) == len(project.ended()) == total


def test_a_cluster_that_cannot_work_is_named(project, cluster, tmp_path):
    nobody = f"tcp://127.0.0.1:{free_port()}"
    started = [
        project.start("sweep", "sweep.yaml", "--scheduler", a) for a in (nobody, cluster.address)
    ]
    assert "No Dask scheduler answers" in project.finish(started[0], code=1).stderr
    assert "has no workers" in project.finish(started[1], code=1).stderr

    (tmp_path / "mnist_exp-0.0.1.dist-info").mkdir()
    (tmp_path / "mnist_exp-0.0.1.dist-info/METADATA").write_text(
        "Name: mnist-exp\nVersion: 0.0.1\n"
    )
    cluster.add_worker(env={"PYTHONPATH": str(tmp_path)})
    assert (
        "has mnist-exp 0.0.1"
        in project.run("sweep", "sweep.yaml", "--scheduler", cluster.address, code=1).stderr
    )
    assert not project.records()


def test_without_dask_the_option_says_how_to_install_it(project):
    script = """
import json, sys
sys.modules["distributed"] = None
import mnist_exp
try:
    mnist_exp.sweep("sweep.yaml", scheduler="tcp://127.0.0.1:1")
except mnist_exp.InputError as error:
    print(json.dumps(str(error)))
"""
    assert "mnist-exp[dask]" in python(script, project.path)
