"""A real MLflow server, behind a proxy that fails as networks do."""

import base64
import json
import random
import shutil
import threading
import time

import pytest

from mnist_exp.tracking import entries
from tests.servers import forward, http_server
from tests.support import Project, assert_mirrored, client, free_port, logged, wait_for


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("down", "connection was refused"),
        ("hang", "timed out"),
        ("page", "not an MLflow server"),
        ("host", "--allowed-hosts"),
        ("login", "MLFLOW_TRACKING_PASSWORD"),
        ("artifacts", "cannot store artifacts"),
        ("version", "older than 3.0"),
        ("limit", "client_max_body_size"),
    ],
)
def test_a_bad_server_is_named_before_any_training(project, server, fault, cause):
    def respond(request):
        if fault == "hang":
            return time.sleep(10)
        if fault == "page":
            return 200, {}, b"<html>Welcome</html>"
        if fault == "login":
            return 401, {}, b"You are not authenticated."
        if fault == "version" and "logged-models" in request.path:
            return 404, {}, b"<title>404 Not Found</title>"
        if fault == "limit" and len(request.body) > 2**20:
            return 413, {}, b"<title>413 Request Entity Too Large</title>"
        if fault == "artifacts" and request.command == "PUT":
            return 500, {}, b"Permission denied"
        return forward(request, server, **({"Host": "stranger.example"} if fault == "host" else {}))

    with http_server(respond) as address:
        uri = f"http://127.0.0.1:{free_port()}" if fault == "down" else address
        result = project.run("sweep", "sweep.yaml", "--name", fault, "--tracking-uri", uri, code=1)
    assert cause in result.stderr
    assert not project.records()


def test_a_slow_first_answer_is_waited_for_as_long_as_mlflows_variable_says(project, server):
    delays = [5]

    def respond(request):
        time.sleep(delays.pop() if delays else 0)
        return forward(request, server)

    with http_server(respond) as address:
        patient = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
        assert "sweeps" in project.json("list", "--tracking-uri", address, env=patient)


def test_lost_replies_and_a_slow_server_make_no_duplicates(project, server):
    rng, lost = random.Random(0), []

    def respond(request):
        reply = forward(request, server)
        time.sleep(0.02)
        is_write = request.path.endswith(("runs/create", "log-batch", "runs/update"))
        if is_write and len(lost) < 6 and rng.random() < 0.3:
            return lost.append(request.path)
        return reply

    with http_server(respond) as address:
        project.sweep("--name", "lossy", "--trials", 12, "--tracking-uri", address)
    assert any(path.endswith("create") for path in lost)
    assert_mirrored(project, server, "lossy")


def test_a_server_that_answers_but_takes_no_run_is_given_up(project, server):
    def respond(request):
        return (500, {}, b"Full") if request.path.endswith("create") else forward(request, server)

    client(server).create_experiment("full")
    with http_server(respond) as address:
        result = project.sweep("--name", "full", "--trials", 2, "--tracking-uri", address, code=1)
    assert result["state"] == "complete" and not logged(server, "full")


def test_training_goes_on_through_an_outage_and_the_rest_is_sent_later(project, server):
    project.write({"epochs": 81}, trials=14)
    is_up, is_hanging = threading.Event(), threading.Event()
    is_up.set()

    def respond(request):
        if not is_up.is_set():
            is_hanging.set()
            wait_for(lambda: len(project.ended()) == 14)  # training must not wait for this reply
            return None
        return forward(request, server)

    with http_server(respond) as address:
        command = ("sweep", "sweep.yaml", "--name", "outage", "--tracking-uri", address)
        process = project.start(*command)
        wait_for(project.ended)
        is_up.clear()
        assert "same command sends the rest" in project.finish(process, code=1).stderr
        assert is_hanging.is_set()
        assert project.json("export", "outage", "-o", "out", "--tracking-uri", address)["best"]
        before = project.records()
        is_up.set()
        project.run(*command)
    assert project.records() == before
    assert_mirrored(project, server, "outage")


def test_a_local_sweep_moves_to_the_server_where_colleagues_read_it(project, server, tmp_path):
    name = 'team\'s "sweep"'
    project.sweep("--name", name)
    before = project.records()
    stale = shutil.copytree(project.store, tmp_path / "stale")
    ours = project.sweep("--name", name, "--tracking-uri", server)
    assert project.records() == before
    assert_mirrored(project, server, name)

    mlflow, (parent,) = client(server), logged(server, name, "sweep")
    colleague, env = Project(tmp_path / "colleague"), {"MLFLOW_TRACKING_URI": server}
    assert (
        "somebody else's"
        in colleague.run("sweep", "sweep.yaml", "--name", name, env=env, code=2).stderr
    )
    assert colleague.json("status", name, env=env) == ours
    assert ours in colleague.json("list", env=env)["sweeps"]
    for each in (colleague, project):
        each.run("export", name, "-o", "out", env=env)
    for file in ("best.yaml", "model.keras", "trials.csv", "report.html"):
        assert (colleague.path / "out" / file).read_bytes() == (
            project.path / "out" / file
        ).read_bytes()

    project.sweep("--name", name, "--trials", 7, env=env)
    behind = project.run("sweep", "sweep.yaml", "--name", name, "--store", stale, env=env, code=2)
    assert "this store lacks" in behind.stderr

    # What a machine leaves behind when it dies mid-sweep.
    summary = json.dumps(ours | {"state": "running", "trials": ours["trials"] | {"running": 2}})
    mlflow.set_tag(parent.info.run_id, entries.SUMMARY, summary)
    mlflow.set_tag(parent.info.run_id, entries.HEARTBEAT, time.time() - 600)
    status = colleague.json("status", name, env=env)
    assert (status["state"], status["trials"]["running"]) == ("interrupted", 0)

    mlflow.delete_experiment(parent.info.experiment_id)
    deleted = project.run("sweep", "sweep.yaml", "--name", name, env=env, code=2)
    assert f"mlflow experiments restore -x {parent.info.experiment_id}" in deleted.stderr


def test_a_password_in_the_uri_is_used_and_never_shown(project, server):
    password = "s3cr@t/pa55"
    header = "Basic " + base64.b64encode(f"ada:{password}".encode()).decode()
    sent = []

    def respond(request):
        sent.append(request.body)
        return (
            forward(request, server)
            if request.headers["Authorization"] == header
            else (401, {}, b"")
        )

    with http_server(respond) as address:
        uri = address.replace("://", f"://ada:{password}@")
        project.run("sweep", "sweep.yaml", "--name", "secret", "--tracking-uri", uri)
        project.run("export", "secret", "-o", "out", "--tracking-uri", uri)
    project.run("status", "other", "--tracking-uri", uri, code=1)
    database = f"postgresql+psycopg://ada:pa55@127.0.0.1:{free_port()}/mlflow"
    project.run("status", "other", "--tracking-uri", database, code=1)
    written = [path.read_bytes() for path in project.path.rglob("*") if path.is_file()]
    assert not any(b"pa55" in content for content in (*sent, *written))
