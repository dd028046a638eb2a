"""Where MLflow is, with the password kept apart from everything that is shown or stored."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from mnist_exp.errors import InputError
from mnist_exp.processes.pool import Pool

URI = re.compile(r"(?P<scheme>[a-zA-Z][\w+.-]*)://(?:(?P<login>.*)@)?(?P<rest>.*)", re.S)
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
LEADERBOARD = "leaderboard"
HEARTBEAT_SECONDS = 10  # how often a running sweep shows a server that it is alive
CLIENT_ENV = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # We retry by ourselves: MLflow's retries block for minutes, and create a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class Target:
    store: Path
    address: str = ""  # safe to show; empty for the store's own database
    login: str = field(default="", repr=False)  # `user:password`, as typed

    @classmethod
    def parse(cls, uri: str | None, store: Path) -> "Target":
        uri = (uri or os.environ.get("MLFLOW_TRACKING_URI") or "").strip()
        if not uri:
            return cls(store)
        match = URI.fullmatch(uri)
        scheme = match["scheme"].lower() if match else ""
        if not match or scheme.partition("+")[0] not in ("http", "https", *DATABASES):
            raise InputError(
                "The tracking URI (--tracking-uri or MLFLOW_TRACKING_URI) must start with http:// "
                "or https://, as in http://localhost:5050, or name a database, as in "
                "sqlite:///mlflow.db. MLflow no longer logs to plain folders."
            )
        if scheme == "sqlite":
            if not uri[len("sqlite:") :].startswith("///"):
                raise InputError("An SQLite URI has three slashes, as in sqlite:///mlflow.db.")
            path = Path(uri[len("sqlite:///") :]).resolve()
            return cls(store, "" if path == store / "mlflow.db" else f"sqlite:///{path}")
        address, _, query = match["rest"].partition("?")
        if "password" in query.lower():
            raise InputError("Put the tracking URI's password before the host: user:password@host.")
        host, slash, tail = (match["rest"] if query else address.rstrip("/")).partition("/")
        rest = (host if "?" in host else host.lower()) + slash + tail
        return cls(store, f"{scheme}://{rest}", match["login"] or "")

    @property
    def is_server(self) -> bool:
        return self.address.startswith("http")

    @property
    def database(self) -> Path:
        return self.store / "mlflow.db"

    def __str__(self) -> str:
        return self.address or sqlite_uri(self.database)

    def client_uri(self) -> str:
        if self.login and not self.is_server:
            return self.address.replace("://", f"://{self.login}@", 1)
        return str(self)

    def scrub(self, text: str) -> str:
        password = self.login.partition(":")[2]
        for secret in (password, unquote(password), os.environ.get("MLFLOW_TRACKING_PASSWORD")):
            text = text.replace(secret, "***") if secret else text
        return text

    def helper(self, preload: str, hidden: Sequence[str] = ()) -> Pool:
        """A process for MLflow's client, whose settings and hangs stay out of the caller's."""
        env = CLIENT_ENV | {"MLFLOW_TRACKING_URI": self.client_uri()}
        if self.login and self.is_server:
            user, _, password = map(unquote, self.login.partition(":"))
            env |= {"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": password}
        pool = Pool(1, preload, env, hidden)
        pool.share(self)
        return pool


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub(r"[?%]", lambda match: quote(match[0]), str(path))


def runs_link(server: str, experiment_id: str, ranked: bool = True) -> str:
    """The experiment's table of runs; `ranked`, with the best first and the params as columns."""
    link = f"{server}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{link}&viewStateShareKey={LEADERBOARD}" if ranked else link
