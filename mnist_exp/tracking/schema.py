"""Look at a database before MLflow does: opening one migrates it in place, even only to read."""

from pathlib import Path

from mlflow.store.db.utils import _get_latest_schema_revision
from sqlalchemy import NullPool, create_engine, inspect, text

from mnist_exp.errors import InputError
from mnist_exp.tracking.target import Target


def check(target: Target, may_create: bool) -> None:
    """Refuse a database that MLflow would change. An empty one may be set up for logging."""
    path = target.address.removeprefix("sqlite:///")
    is_new_file = path != target.address and not Path(path).exists()
    tables, revision = (set(), None) if is_new_file else _look(target)
    where = f"The database at {target}"
    if not tables:
        if not may_create:
            raise InputError(f"{where} does not exist, or is empty. Check --tracking-uri.")
    elif not {"experiments", "runs"} <= tables:
        raise InputError(
            f"{where} is not MLflow's, and was left untouched. Give MLflow a database of its own."
        )
    elif revision != _get_latest_schema_revision():
        raise InputError(
            f"{where} is from another version of MLflow, and was left untouched. Give the address "
            "of its server instead; or back it up and run `mlflow db upgrade` on it, after which "
            "older versions cannot open it."
        )


def _look(target: Target) -> tuple[set[str], str | None]:
    with create_engine(target.client_uri(), poolclass=NullPool).connect() as connection:
        tables = set(inspect(connection).get_table_names())
        if "alembic_version" not in tables:
            return tables, None
        return tables, connection.execute(text("SELECT version_num FROM alembic_version")).scalar()
