import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from mnist_exp.data import idx
from mnist_exp.trainers.dense.trainer import DenseTrainer
from tests import servers
from tests.support import ROOT, Project, free_port

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "MNIST_EXP_"))]:
        if name != "MNIST_EXP_CACHE" or not hasattr(config, "workerinput"):
            del os.environ[name]
    os.environ.update(DenseTrainer.environment.variables, MLFLOW_DISABLE_TELEMETRY="true")
    if "MNIST_EXP_CACHE" not in os.environ:  # one for the whole run, never the user's
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["MNIST_EXP_CACHE"] = cache.name


def pytest_collection_modifyitems(items):
    """The fast tier is every test that runs no command and starts no server."""
    for item in items:
        if {"project", "digits", "server", "fashion"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture(scope="session")
def mnist():
    reading = idx.read_folder(Path(ROOT / "mnist_exp/data/mnist"))
    return reading.train, reading.test


@pytest.fixture(scope="session")
def digits(tmp_path_factory, mnist):
    """A finished, confirmed and exported sweep on a few thousand MNIST images. Read it only."""
    project = Project(tmp_path_factory.mktemp("digits"))
    train, test = mnist
    arrays = {"x_train": train.x[:4000], "y_train": train.labels[:4000]}
    np.savez(project.path / "data.npz", **arrays, x_test=test.x[:1000], y_test=test.labels[:1000])
    params = {
        "learning_rate": {"low": 2e-3, "high": 2e-2, "log": True},
        "init_stddev": {"low": 0.01, "high": 0.1, "log": True},
        "hidden_sizes": {"depth": 1, "width": {"low": 48, "high": 96}},
        "loss": {"choices": ["cross_entropy", "mse"]},
        "dropout": 0.1,
        "schedule": "cosine",
        "batch_size": 64,
    }
    project.write(params, trials=10, confirm={"top": 2, "seeds": 2})
    project.result = project.run("sweep", "sweep.yaml", "--workers", 2)
    project.summary = project.json("export", "sweep", "-o", "out")
    yield project
    project.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    command = ["mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "files"]
    with servers.mlflow_server(command, port, folder) as address:
        yield address
