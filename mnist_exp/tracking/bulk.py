"""New runs written straight into the store's own database, many in one transaction.

MLflow's client commits seven times a run, which takes longer than a small trial trains. The schema
is that of the one MLflow version that we install, and a test holds these rows against the client's.
"""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from mnist_exp.tracking.entries import Content

SCALARS = "(key, value, timestamp, step, is_nan, run_uuid) VALUES (?, ?, ?, ?, 0, ?)"


def artifact_uri(location: str, run_id: str) -> str:
    return f"{location}/{run_id}/artifacts"


def insert(path: Path, experiment_id: str, location: str, runs: Mapping[str, Content]) -> None:
    """`location` is the experiment's artifacts'; `runs` are by their new ids."""
    with closing(sqlite3.connect(path, timeout=20)) as database, database:
        for run_id, run in runs.items():
            facts = run.name, run.tags.get("mlflow.user", "unknown"), run.status, run.start, run.end
            database.execute(
                "INSERT INTO runs (name, user_id, status, start_time, end_time, run_uuid, "
                "artifact_uri, experiment_id, source_type, source_name, entry_point_name, "
                "source_version, lifecycle_stage) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'UNKNOWN', '', '', '', 'active')",
                (*facts, run_id, artifact_uri(location, run_id), int(experiment_id)),
            )
            tags = run.tags | run.changing_tags
            for table, pairs in (("tags", tags), ("params", run.params)):
                database.executemany(
                    f"INSERT INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)",
                    ((*pair, run_id) for pair in pairs.items()),
                )
            metrics = sorted(run.metrics, key=lambda m: (m.step, m.timestamp, m.value))
            rows = [(m.key, m.value, m.timestamp, m.step, run_id) for m in metrics]
            latest = {row[0]: row for row in rows}.values()
            database.executemany(f"INSERT OR IGNORE INTO metrics {SCALARS}", rows)
            database.executemany(f"INSERT INTO latest_metrics {SCALARS}", latest)
