"""The store's own MLflow database: made whole or not at all, and at home wherever it is moved."""

import re
import sqlite3
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import mlflow
from sqlalchemy import Engine, event

from mnist_exp import cache
from mnist_exp.files import write_atomically
from mnist_exp.store.folders import Store
from mnist_exp.tracking.target import Target, sqlite_uri

OUR_LOCATION = re.compile(r"(file://.*/(?:artifacts|nowhere)/)(?:0|[0-9a-f]{32})")
# MLflow keeps absolute paths in these columns.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


@event.listens_for(Engine, "connect")
def _keep_journal(connection: Any, _: object) -> None:
    """MLflow commits seven times a run; making and deleting a journal file each time is slow."""
    is_sqlite = isinstance(connection, sqlite3.Connection)
    if is_sqlite and connection.execute("PRAGMA journal_mode").fetchone()[0] == "delete":
        connection.execute("PRAGMA journal_mode = PERSIST")


def artifact_root(target: Target) -> str:
    return (target.store / "artifacts").as_uri()


def local_path(uri: str) -> Path:
    return Path(url2pathname(urlparse(uri).path))


def prepare(target: Target) -> None:
    store = Store(target.store)
    store.create()
    with store.exclusively():
        if not target.database.exists():
            # MLflow's migrations take seconds, and always give the same file.
            empty = cache.kept(f"mlflow-{mlflow.__version__}-empty.db", _empty_database)
            write_atomically(target.database, empty)
        _move_paths(target)


def _empty_database() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mlflow.db"
        mlflow.MlflowClient(sqlite_uri(path))
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE experiments SET artifact_location = 'file:///nowhere/0'")
        return path.read_bytes()


def _move_paths(target: Target) -> None:
    """The locations of our own experiments tell where the store last was."""
    with closing(sqlite3.connect(target.database, timeout=20)) as database, database:
        locations = database.execute("SELECT artifact_location FROM experiments").fetchall()
        new = f"{artifact_root(target)}/"
        olds = {found[1] for (each,) in locations if (found := OUR_LOCATION.fullmatch(each or ""))}
        for old, (table, column) in product(olds - {new}, PATH_COLUMNS):
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, :length + 1) "
                f"WHERE substr({column}, 1, :length) = :old",
                {"old": old, "new": new, "length": len(old)},
            )
