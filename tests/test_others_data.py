"""What belongs to the user in MLflow is left as it is."""

import sqlite3
from contextlib import closing

import optuna
import pytest
from mlflow.store.entities import PagedList

from mnist_exp import InputError
from mnist_exp.store.records import Links
from mnist_exp.store.summary import summarise
from mnist_exp.tracking import results
from mnist_exp.tracking.client import open_client
from mnist_exp.tracking.mirror import Mirror
from mnist_exp.tracking.target import Target
from tests.records import history_of, load, run_of

NOTE = "mlflow.note.content"


def test_a_database_that_is_not_this_mlflows_is_left_untouched(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/optuna.db")
    storage.engine.dispose()
    with closing(sqlite3.connect(tmp_path / "older.db")) as older:
        older.executescript(
            "CREATE TABLE experiments (id); CREATE TABLE runs (id);"
            "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('0');"
        )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in (
        ("optuna", "not MLflow's"),
        ("older", "another version"),
        ("none", "not exist"),
    ):
        with pytest.raises(InputError, match=cause):
            open_client(Target.parse(f"sqlite:///{tmp_path}/{name}.db", tmp_path), may_create=False)
    with pytest.raises(InputError, match="three slashes"):
        Target.parse("sqlite://mlflow.db", tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_users_note_and_a_run_that_is_listed_twice_both_survive(tmp_path, monkeypatch):
    spec, target = load({}), Target(tmp_path)
    history = history_of(spec, [run_of(0, spec.space.only(), 0.5)])
    sweep = history.sweep
    mirror = Mirror(target, sweep)

    def description():
        results.send_progress(mirror, sweep, summarise(history, Links()), [])
        return mirror.client.get_run(mirror.parent_id).data.tags[NOTE]

    first = description()
    mirror.client.set_tag(mirror.parent_id, NOTE, f"Before.\n\n{first} After.")
    history.runs["trial-0001"] = run_of(1, spec.space.only(), 0.9)
    later = description()
    assert later.startswith("Before.\n\n**Best so far: trial 1") and later.endswith(") After.")
    mirror.client.set_tag(mirror.parent_id, NOTE, "All mine.")
    assert description().endswith("leaderboard)\n\nAll mine.")

    # Pages go by offset, so a run that is inserted meanwhile makes another appear twice.
    twice = PagedList(mirror.client.search_runs([mirror.experiment_id]) * 2, None)
    monkeypatch.setattr(type(mirror.client), "search_runs", lambda *args, **options: twice)
    Mirror(target, sweep)
    assert mirror.client.get_run(mirror.parent_id).info.lifecycle_stage == "active"
