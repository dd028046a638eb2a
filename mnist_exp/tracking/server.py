"""MLflow's server on the store's own database, as a child of the helper process."""

import os
import subprocess
import sys

from mnist_exp.tracking import embedded
from mnist_exp.tracking.client import explained, open_client
from mnist_exp.tracking.target import Target


def serve(target: Target, port: int) -> None:
    with explained(target):
        open_client(target)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    command += ["--default-artifact-root", embedded.artifact_root(target), "--no-serve-artifacts"]
    env = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": target.client_uri(),  # a command line is public
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    subprocess.run(command, env=env, stdin=subprocess.DEVNULL)
