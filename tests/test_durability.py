"""Kills, full disks and edits, on real processes."""

import json
import random
import resource
import shutil
import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.support import Project, assert_mirrored, client, is_alive, logged, wait_for

SLOW = {"epochs": 81}  # a trial takes a good part of a second


def workers_of(process):
    hosts = [p for p in psutil.Process(process.pid).children() if "trainers" in str(p.cmdline())]
    return [worker for host in hosts for worker in host.children() if is_alive(worker)]


def essence(records):
    return [(r["trial"], r["params"], r["state"], r["outcome"], r["rungs"]) for r in records]


@pytest.mark.extra
def test_an_uninterrupted_sweep_repeats(project, tmp_path):
    twin = Project(tmp_path / "twin")
    for each in (project, twin):
        each.write(trials=24, confirm={"top": 2, "seeds": 1})
    both = [
        (each, each.start("sweep", "sweep.yaml", "--workers", 3, "--json"))
        for each in (project, twin)
    ]
    first, second = (json.loads(each.finish(process).stdout)["best"] for each, process in both)
    assert essence(project.records()) == essence(twin.records())
    assert first | {"run_id": ""} == second | {"run_id": ""}


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.extra)]
)
def test_a_signal_stops_the_sweep_cleanly(project, number):
    project.write({"epochs": 300}, trials=500)
    process = project.start("sweep", "sweep.yaml", "--workers", 2)
    wait_for(lambda: any(run["outcome"] for run in project.records()))
    wait_for(
        lambda: (
            json.loads(next(project.store.glob("sweeps/*/mlflow.json")).read_text())["run_ids"]
            if list(project.store.glob("sweeps/*/mlflow.json"))
            else None
        )
    )
    family = psutil.Process(process.pid).children(recursive=True)
    assert project.json("status", "sweep")["state"] == "running"
    assert "already running" in project.run("sweep", "sweep.yaml", code=2).stderr
    process.send_signal(number)
    result = project.finish(process, code=130)
    assert "Best so far" in result.stdout and "same command" in result.stderr
    assert not any(map(is_alive, family))
    assert {run.info.status for run in logged(project.uri, "sweep")} <= {"FINISHED", "KILLED"}
    status = project.json("status", "sweep")
    assert (status["state"], status["trials"]["running"]) == ("interrupted", 0)
    if number == signal.SIGINT:
        exported = project.run("export", "sweep", "-o", "out")
        assert "provisional" in exported.stderr and "Provisional" in exported.stdout
        assert project.run("predict", "out", "data.npz").stdout.count("\n") == 301


def test_kills_at_random_moments_lose_and_repeat_nothing(project):
    project.write(SLOW, trials=30, confirm={"top": 2, "seeds": 2})
    rng, finished, drawn = random.Random(4), {}, {}
    moments = [
        lambda: project.store.exists(),
        lambda: len(project.ended()) >= 3,
        lambda: len(project.ended()) >= 14,
        lambda: project.records("confirm"),
    ]
    for moment in moments:
        process = project.start("sweep", "sweep.yaml", "--workers", 2)
        wait_for(moment)
        time.sleep(rng.uniform(0, 0.15))
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
        wait_for(lambda family=family: not any(map(is_alive, family)))
        for run in project.records():
            drawn.setdefault(run["trial"], (run["params"], run["seed"]))
            if run["ended"]:
                finished.setdefault(run["trial"], run)
        if finished and len(finished) < 30:
            assert project.json("status", "sweep")["state"] == "interrupted"
    assert project.sweep()["state"] == "complete"
    records = project.records()
    assert [run["trial"] for run in project.ended()] == list(range(30))
    assert all(records[n] == run or records[n]["promoted"] for n, run in finished.items())
    assert all((records[n]["params"], records[n]["seed"]) == first for n, first in drawn.items())
    assert len({str(run["params"]) for run in records}) == 30
    assert_mirrored(project, project.uri, "sweep")


def test_a_killed_worker_or_host_changes_no_result(project, tmp_path):
    calm = Project(tmp_path / "calm")
    for each in (project, calm):
        each.write(SLOW, trials=16)
    calm.sweep()
    process = project.start("sweep", "sweep.yaml", "--workers", 2)
    wait_for(project.ended)
    workers_of(process)[0].kill()
    wait_for(lambda: len(project.ended()) > 4)
    workers_of(process)[0].parent().kill()
    project.finish(process)
    assert essence(project.records()) == essence(calm.records())


def kill_large_workers(process, megabytes):
    """What the kernel does when memory runs out."""
    while process.poll() is None:
        with suppress(psutil.Error):
            for worker in workers_of(process):
                if worker.memory_info().rss > worker.parent().memory_info().rss + megabytes * 2**20:
                    worker.kill()
        time.sleep(0.01)


def test_a_config_that_kills_its_workers_fails_alone(project):
    sizes = {"choices": [[8], [5000, 5000], [12]]}
    project.write(
        {"hidden_sizes": sizes, "learning_rate": 0.01, "init_stddev": 0.1}, sampler="grid"
    )
    process = project.start("sweep", "sweep.yaml", "--workers", 2)
    kill_large_workers(process, 150)
    project.finish(process)
    assert [run["state"] for run in project.records()] == ["complete", "failed", "complete"]
    assert "memory" in project.records()[1]["reason"]


def test_a_fault_that_fails_every_trial_stops_the_sweep_early(project):
    project.write({"hidden_sizes": [5000, 5000]}, trials=100)
    process = project.start("sweep", "sweep.yaml", "--workers", 2)
    kill_large_workers(process, 100)
    assert "Stopped early" in project.finish(process, code=1).stderr
    assert len(project.records()) < 12 and not project.ended()


def test_a_full_disk_is_a_clear_error_and_loses_nothing(project):
    """A limit on the size of files stands in for the disk: writes fail part of the way through."""
    project.write(SLOW, trials=25)
    process = project.start("sweep", "sweep.yaml", "--workers", 2)
    wait_for(lambda: len(project.ended()) >= 3)
    before = project.ended()
    limit = len(process.err()) + 1500  # the log must still take the message
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (limit, limit))
    assert "disk is full" in project.finish(process, code=1).stderr
    assert project.json("status", "sweep")["trials"]["running"] == 0
    assert project.sweep()["state"] == "complete"
    assert all(run in project.records() for run in before)
    assert_mirrored(project, project.uri, "sweep")


def test_edits_go_on_and_changed_data_is_refused(project):
    project.write({"loss": {"choices": ["cross_entropy", "mse"]}}, trials=8)
    project.sweep()
    first = project.records()
    kept = sum(run["params"]["loss"] == "mse" for run in first)
    assert 0 < kept < 8

    project.write({"loss": {"choices": ["mse", "quadratic"]}})
    result = project.run("sweep", "sweep.yaml", "--trials", 10, "--json")
    summary, records = json.loads(result.stdout), project.records()
    assert f"{kept} finished trials fit" in result.stderr
    assert (len(records), summary["unfit"]) == (18 - kept, 8 - kept)
    assert sum(summary["trials"].values()) == 10
    assert summary["best"]["params"]["loss"] != "cross_entropy"
    assert len({str(run["params"]) for run in records}) == len(records)

    project.write({"loss": "cross_entropy"}, trials=1)  # back to trials whose weights were let go
    assert project.sweep()["best"]["params"]["loss"] == "cross_entropy"
    assert len(project.records()) == len(records)
    assert_mirrored(project, project.uri, "sweep")

    for setting, difference in (
        ("data.validation=0.2", "`data.validation` was 0.1 and is now 0.2"),
        ("metric=val_roc_auc", "was val_accuracy and is now val_roc_auc"),
    ):
        message = project.run("sweep", "sweep.yaml", "--set", setting, code=2).stderr
        assert difference in message and "--name" in message
    assert project.json("status", "sweep")["state"] == "complete"


@pytest.mark.extra
def test_odd_names_share_a_new_store_which_can_then_be_moved(project, tmp_path):
    names = ["../../up 'and' \"out\"", "<b>é/[red]100%</b>"]
    started = [
        project.start("sweep", "sweep.yaml", "--name", name, "--trials", 2) for name in names
    ]
    for process in started:
        project.finish(process)
    assert {path.name for path in tmp_path.iterdir()} == {"project"}
    assert len(list(project.store.glob("sweeps/*/sweep.json"))) == 2

    moved = project.store.rename(tmp_path / "moved 50% é")
    assert {each["name"] for each in project.json("list", "--store", moved)["sweeps"]} == set(names)
    project.sweep("--name", names[1], "--trials", 3, "--store", moved)
    assert not project.store.exists()
    assert {path.name for path in tmp_path.iterdir()} == {"project", moved.name}
    uri = f"sqlite:///{shutil.copy(moved / 'mlflow.db', tmp_path / 'copy.db')}"
    for name in names:
        for run in logged(uri, name, "trial"):
            assert len(client(uri).list_artifacts(run.info.run_id)) == 3
    project.run("export", names[1], "-o", "out", "--store", moved)
    assert (
        "<h1>&lt;b&gt;é/[red]100%&lt;/b&gt;</h1>" in (project.path / "out/report.html").read_text()
    )
