"""The compose files' own server command and environment, on a real PostgreSQL."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest
import requests
from PIL import Image

from tests import servers
from tests.support import ROOT, assert_mirrored, client, free_port, logged, program

TEAM = {
    "MNIST_EXP_HOST": "Team.Example",
    "MNIST_EXP_DB_PASSWORD": "database-secret",
    "MNIST_EXP_ADMIN_PASSWORD": "admin-secret-of-the-test",
    "MNIST_EXP_SECRET_KEY": "session-secret",
}


def compose(team=None):
    command = [program("docker-compose"), "--env-file", os.devnull, "-f", "docker-compose.yml"]
    command += ["-f", "docker-compose.team.yml"] if team is not None else []
    command += ["--profile", "*", "config", "--format", "json"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | (team or {}), capture_output=True, check=True
    )
    return json.loads(done.stdout)["services"]


@contextmanager
def running(services, folder):
    """Only what a container would supply is changed: addresses, and the volumes' paths."""
    db, port = services["db"]["environment"], free_port()
    with servers.postgres(
        db["POSTGRES_USER"], db["POSTGRES_PASSWORD"], db["POSTGRES_DB"]
    ) as db_port:
        swaps = {
            "0.0.0.0": "127.0.0.1",
            "5050": str(port),
            "/mlflow/artifacts": str(folder / "files"),
        }
        command = [
            swaps.get(word, word).replace("$$", "$") for word in services["mlflow"]["command"]
        ]
        env = {
            key: value.replace("@db:5432", f"@127.0.0.1:{db_port}")
            for key, value in services["mlflow"]["environment"].items()
        }
        with servers.mlflow_server(command, port, folder, env) as address:
            check = services["mlflow"]["healthcheck"]["test"][-1].replace("5050", str(port))
            subprocess.run(["python3", "-c", check], check=True)
            yield address


def status_of(address, **headers):
    url = f"{address}/api/2.0/mlflow/experiments/search?max_results=1"
    return requests.get(url, headers=headers).status_code


def test_only_mlflow_is_published_and_only_on_loopback():
    services = compose()
    published = {name: s["ports"] for name, s in services.items() if "ports" in s}
    assert {
        name: [(p["host_ip"], p["published"]) for p in ports] for name, ports in published.items()
    } == {"mlflow": [("127.0.0.1", "5050")]}
    for name in ("db", "mlflow"):
        assert services[name]["image"].partition(":")[2].count(".") >= 1
        assert services[name]["healthcheck"]["test"]
        assert [volume["type"] for volume in services[name]["volumes"]] == ["volume"]


def test_the_image_is_built_once_and_runs_as_a_plain_user():
    ours = {name: s for name, s in compose().items() if s["image"].startswith("mnist-exp")}
    assert [name for name, service in ours.items() if "build" in service] == ["image"]
    assert all("image" in s["depends_on"] for name, s in ours.items() if name != "image")
    assert {service["user"] for service in ours.values()} == {"1000:1000"}


@pytest.mark.extra
def test_a_sweep_logs_to_the_composed_server(project, tmp_path):
    services = compose()
    with running(services, tmp_path) as address:
        inside = services["sweep"]["environment"]["MLFLOW_TRACKING_URI"].removeprefix("http://")
        assert (status_of(address, Host=inside), status_of(address, Host="other.example")) == (
            200,
            403,
        )
        assert project.sweep(env={"MLFLOW_TRACKING_URI": address})["state"] == "complete"
        assert_mirrored(project, address, "sweep")
        run = logged(address, "sweep", "trial")[0].info
        assert run.artifact_uri.startswith("mlflow-artifacts:")
        with Image.open(
            client(address).download_artifacts(run.run_id, "curves.png", str(tmp_path))
        ) as curve:
            assert curve.format == "PNG"
    assert not (project.store / "mlflow.db").exists()


@pytest.mark.parametrize("missing", TEAM)
def test_the_team_server_has_no_default_secret(missing):
    with pytest.raises(subprocess.CalledProcessError) as error:
        compose({key: value for key, value in TEAM.items() if key != missing})
    assert missing.encode() in error.value.stderr


def test_the_team_server_wants_a_login(project, tmp_path, monkeypatch):
    services = compose(TEAM)
    assert [port.get("host_ip") for port in services["mlflow"]["ports"]] == [None]
    with running(services, tmp_path) as address:
        assert status_of(address, Host="team.example:5050") == 401
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        assert "401" in project.run("sweep", "sweep.yaml", code=1).stderr
        admin = "admin", TEAM["MNIST_EXP_ADMIN_PASSWORD"]
        for user in ("writer", "reader"):
            account = {"username": user, "password": f"password-of-{user}"}
            url = f"{address}/api/2.0/mlflow/users/create"
            requests.post(url, json=account, auth=admin).raise_for_status()

        def login(user):
            return {
                "MLFLOW_TRACKING_USERNAME": user,
                "MLFLOW_TRACKING_PASSWORD": f"password-of-{user}",
            }

        best = project.sweep("--trials", 2, env=login("writer"))["best"]
        read = project.json("export", "sweep", "-o", "out", "--store", "empty", env=login("reader"))
        assert read["best"] == best
        # The experiment of that name is the writer's, which others may only read.
        trained = project.json("train", "out/best.yaml", "--name", "sweep", env=login("reader"))
        assert trained["runs"][0]["run_id"]

        # Logins are cached, but not past a change of password.
        api, old = f"{address}/api/2.0/mlflow", ("reader", "password-of-reader")
        search = f"{api}/experiments/search?max_results=1"
        assert requests.get(search, auth=old).status_code == 200
        new = {"username": "reader", "password": "another-password"}
        requests.patch(f"{api}/users/update-password", json=new, auth=admin).raise_for_status()
        assert requests.get(search, auth=old).status_code == 401
