"""The publisher, from made-up records to a real MLflow database."""

import re
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from mnist_exp.store.folders import Store
from mnist_exp.store.recorder import Recorder
from mnist_exp.tracking.entries import DESCRIPTION
from mnist_exp.tracking.mirror import Mirror, Wanted
from mnist_exp.tracking.publisher import Publisher
from mnist_exp.tracking.target import Target
from tests.records import history_of, load, run_of
from tests.support import SPACE, client, logged, wait_for

RUN_ROWS = r'INSERT INTO "(runs|tags|params|metrics|latest_metrics)"'
SPEC = load({"name": "direct", "params": SPACE})
CONFIG = SPEC.space.complete(
    {"learning_rate": 0.01, "init_stddev": 0.1, "hidden_sizes": (8,)}, None
)


def test_mlflow_follows_the_record_and_sending_again_adds_nothing(tmp_path):
    store = Store(tmp_path)
    target, folder = Target(store.path), store.sweep_folder("direct")
    whole = [run_of(n, CONFIG, score) for n, score in enumerate([0.7, 0.5, None])]
    record = Recorder(folder, history_of(SPEC, whole, metric="val_log_loss").sweep, {})

    def publish(work):
        with folder.claim("direct"), closing(Publisher(target, print)) as publisher:
            publisher.connect(record, record.runs)
            record.update(state="running")
            publisher.follow(record)
            work(publisher)
            record.update(state="interrupted")
            publisher.finish()
            assert publisher.failure is None

    def first_call(publisher):
        record.save(whole[0], state="running", outcome=None, ended=None, curve=whole[0].curve[:1])
        wait_for(lambda: publisher.links.run_ids)
        for run in whole:
            record.save(run)

    publish(first_call)
    lost = record.runs.pop("trial-0002")
    record.sweep = replace(record.sweep, unfit=[0])
    publish(lambda publisher: None)

    mlflow, uri = client(str(target)), str(target)
    trials = {run.data.tags["trial"]: run for run in logged(uri, "direct", "trial")}
    assert {number: run.data.metrics["score"] for number, run in trials.items()} == {
        "0": 0.7,
        "1": 0.5,
    }
    assert (trials["0"].info.status, trials["0"].data.tags["fits"]) == ("FINISHED", "false")
    assert len(mlflow.get_metric_history(trials["0"].info.run_id, "val_log_loss")) == 3
    assert [run.data.tags["reason"] for run in logged(uri, "direct", "lost")] == [lost.reason]
    (parent,) = logged(uri, "direct", "sweep")
    assert [m.value for m in mlflow.get_metric_history(parent.info.run_id, "best_score")][:2] == [
        0.7,
        0.5,
    ]
    view = mlflow.get_experiment_by_name("direct").tags["mlflow.sharedViewState.leaderboard"]
    assert '"orderByAsc": true' in view


def test_runs_that_go_in_together_are_what_mlflows_client_would_write(tmp_path):
    runs = [run_of(0, CONFIG, 0.9), run_of(1, CONFIG, None)]
    runs.append(replace(run_of(2, CONFIG, 0.5), state="running", ended=None, outcome=None))
    sweep, found = history_of(SPEC, runs).sweep, []
    for store, is_direct in (("direct", True), ("client", False)):
        mirror = Mirror(Target(tmp_path / store), sweep)
        mirror.parent(sweep)
        while is_direct and mirror.send_runs(sweep, runs, {}) < len(runs):
            pass
        for run in runs:
            mirror._send_run(Wanted(sweep, run, None))
        with closing(sqlite3.connect(tmp_path / store / "mlflow.db")) as database:
            text = "\n".join(line for line in database.iterdump() if re.match(RUN_ROWS, line))
        for uid, entry in mirror.entries.items():
            text = text.replace(entry.run_id, uid)
        files = sorted(path.name for path in (tmp_path / store).glob("artifacts/*/*/*/*"))
        found.append((sorted(text.replace(f"/{store}/", "/").splitlines()), files))
    assert found[0] == found[1] and len(found[0][1]) == 6


@pytest.mark.parametrize("broken", ["upload", "log", "set_status"])
def test_an_ended_run_that_was_half_sent_is_completed(tmp_path, monkeypatch, broken):
    run = run_of(0, CONFIG, 0.9)
    sweep, target = history_of(SPEC, [run]).sweep, Target(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Mirror, broken, lambda *_: 1 / 0)
        Mirror(target, sweep)._send_run(Wanted(sweep, run, None))
    mlflow, (found,) = client(str(target)), logged(str(target), "direct", "trial")
    number, story = found.info.run_id, found.data.tags[DESCRIPTION]
    mlflow.set_tag(number, DESCRIPTION, f"{story}\n\nMy note.")

    assert Mirror(target, sweep).send_runs(sweep, [run], {}) == 1
    (found,) = logged(str(target), "direct", "trial")
    assert (found.info.status, found.data.metrics["score"]) == ("FINISHED", 0.9)
    assert found.data.params["learning_rate"] == "0.01"
    assert found.data.tags[DESCRIPTION].endswith("My note.")
    assert len(mlflow.get_metric_history(number, "val_accuracy")) == 3
    assert len(mlflow.list_artifacts(number)) == 3
