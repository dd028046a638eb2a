"""The coordinator, its runner and its strategies, with no other process."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

from mnist_exp import Error
from mnist_exp.commands import importance
from mnist_exp.errors import WorkerLost
from mnist_exp.search import deadline
from mnist_exp.search.coordinator import coordinate
from mnist_exp.search.repeats import Repeats
from mnist_exp.spec.ranges import extremes
from tests.inline import InlineSweep
from tests.records import run_of


@pytest.mark.parametrize(("metric", "best"), [("val_accuracy", max), ("val_log_loss", min)])
def test_the_metrics_direction_decides_pruning_and_the_winner(tmp_path, metric, best):
    sweep = InlineSweep(tmp_path, metric=metric, trials=15, confirm={"top": 2, "seeds": 2})
    winner, trials = sweep.run(), sweep.record.trials()
    assert [run.trial for run in trials if run.has_ended] == list(range(15))
    assert all(run.score > 0 for run in trials)  # never negated
    pruned = [run for run in trials if run.state == "pruned"]
    assert pruned
    for run in pruned:
        level = min(run.rungs)
        rivals = [each.rungs[level] for each in trials if level in each.rungs]
        assert run.rungs[level] != best(rivals)
    means = {each.trial: each.mean for each in winner.finalists}
    assert sweep.record.runs[winner.runs[0]].trial == best(means, key=means.get)


def test_a_lost_leg_is_sent_again_and_changes_nothing(tmp_path):
    deaths = iter([False, True, True, False, False, True])

    def die_now_and_then(leg):
        if next(deaths, False):
            raise WorkerLost

    calm = InlineSweep(tmp_path / "calm")
    rough = InlineSweep(tmp_path / "rough", before_leg=die_now_and_then)
    assert calm.run() == rough.run() and next(deaths, None) is None
    assert [(r.state, r.score) for r in calm.record.trials()] == [
        (r.state, r.score) for r in rough.record.trials()
    ]


@pytest.mark.parametrize("error", [WorkerLost, MemoryError])
def test_one_config_fails_alone_and_many_stop_the_sweep(tmp_path, error):
    def fail_if(width):
        def before_leg(leg):
            if leg.config["hidden_sizes"][0] >= width:
                raise error

        return before_leg

    sizes = {"choices": [[width] for width in range(4, 12)]}
    grid = {"hidden_sizes": sizes, "learning_rate": 0.01, "init_stddev": 0.1}
    one = InlineSweep(tmp_path / "one", grid, before_leg=fail_if(11), sampler="grid")
    assert one.run()
    assert [run.state for run in one.record.trials()] == ["complete"] * 7 + ["failed"]

    every = InlineSweep(tmp_path / "all", grid, before_leg=fail_if(0), sampler="grid")
    with pytest.raises(Error, match="Stopped early"):
        every.run()
    assert not any(run.has_ended for run in every.record.trials())


def test_repeats_go_through_the_same_loop_and_the_first_seed_is_the_model(tmp_path):
    fixed = {"hidden_sizes": [8], "learning_rate": 0.01, "init_stddev": 0.1}
    sweep = InlineSweep(tmp_path, fixed, seed=7)
    winner = coordinate(Repeats(replace(sweep.spec, trials=5), sweep.runner), sweep.runner)
    runs = [sweep.record.runs[key] for key in winner.runs]
    assert [(run.seed, run.state) for run in runs] == [(7 + n, "complete") for n in range(5)]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("workers", [1, 3])
def test_a_sweep_that_is_killed_again_and_again_ends_as_an_unbroken_one(tmp_path, workers):
    keys = {"trials": 30, "workers": workers, "confirm": True}
    calm = InlineSweep(tmp_path / "calm", **keys)
    expected, rng, kills = calm.run(), random.Random(0), 0
    while True:
        sweep, writes = InlineSweep(tmp_path / "rough", **keys), iter(range(rng.randint(7, 16)))

        def die_after_some_writes(run, writes=writes):
            if next(writes, None) is None:
                raise Killed

        sweep.record.listeners.append(die_after_some_writes)
        try:
            assert sweep.run() == expected
            break
        except Killed:
            kills += 1

    def essence(record):
        return {k: (r.config, r.state, r.rungs, r.outcome) for k, r in record.runs.items()}

    assert kills > 5 and essence(sweep.record) == essence(calm.record)


def test_however_a_sweep_is_edited_enough_trials_complete_to_confirm(tmp_path):
    first = InlineSweep(tmp_path, trials=40, sampler="random")
    first.run()
    assert len(first.record.ranked()) >= 4
    # Narrow the rate to where every trial was pruned, and leave no trial to draw.
    least = min(run.config["learning_rate"] for run in first.record.ranked())
    rate = {"low": 1e-3, "high": least * 0.99, "log": True}
    keys = {"trials": 3, "sampler": "random", "confirm": {"top": 3, "seeds": 1}}
    edited = InlineSweep(tmp_path, {"learning_rate": rate}, **keys)
    assert {run.state for run in edited.record.trials()} == {"pruned"}
    assert len(edited.run().finalists) == 3 and len(edited.record.all_trials()) == 40


def swept_by_the_cost_model(sweep, seconds, monkeypatch):
    """The time that it takes, on a clock that runs by the cost model at half its speed."""
    train, clock = sweep.setup.trainer.run_leg, SimpleNamespace(now=0.0)

    def timed_leg(leg, state):
        report, after = train(leg, state)
        plan = sweep.setup.trainer.plan(leg.config)
        seconds = 2 * plan.seconds(leg.stop - (state.step if state else 0))
        clock.now += seconds
        return structs.replace(report, seconds=seconds), after

    monkeypatch.setattr(sweep.setup.trainer, "run_leg", timed_leg)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: clock.now))
    assert sweep.run(deadline.Deadline(seconds + deadline.FINISH_SECONDS, sweep.runner, float))
    return clock.now


def test_a_deadline_keeps_room_for_confirming_and_uses_the_rest(tmp_path, monkeypatch):
    sweep = InlineSweep(tmp_path, workers=1, timeout="4s", trials=None, confirm=True)
    assert swept_by_the_cost_model(sweep, 1.2, monkeypatch) == pytest.approx(1.2, rel=0.1)
    assert len(sweep.record.trials()) > 40


def test_a_deadline_keeps_room_for_the_refit(tmp_path, monkeypatch):
    keys = {"timeout": "4s", "trials": None, "refit": True, "pruner": "none"}
    sweep = InlineSweep(tmp_path, {"hidden_sizes": [8], "epochs": 15}, workers=1, **keys)
    trial = 2 * sweep.runner.plan(sweep.spec.space.nearest({})).total_seconds
    assert swept_by_the_cost_model(sweep, 5.5 * trial, monkeypatch) == pytest.approx(4 * trial)


def test_a_deadline_holds_on_a_machine_that_is_slower_than_expected(tmp_path, monkeypatch):
    monkeypatch.setattr(deadline, "FIRST_PACE", 0.01)
    monkeypatch.setattr(deadline, "FIRST_PACE_WEIGHT", 1e-6)
    keys = {"timeout": "4s", "trials": None, "sampler": "random", "pruner": "none"}
    sweep = InlineSweep(tmp_path, {"hidden_sizes": [8]}, workers=1, **keys)
    trial = 2 * sweep.runner.plan(sweep.spec.space.nearest({})).total_seconds
    assert swept_by_the_cost_model(sweep, 1.5 * trial, monkeypatch) == pytest.approx(trial)


def test_damaged_weights_are_trained_again_to_the_same_bits(tmp_path):
    sweep = InlineSweep(tmp_path, trials=3)
    (key,) = sweep.run().runs
    path, outcome = sweep.record.folder.weights_path(key), sweep.record.runs[key].outcome
    path.write_bytes(path.read_bytes()[:300])
    assert not sweep.setup.trainer.holds(path.read_bytes(), outcome.weights_hash)
    assert sweep.setup.trainer.holds(sweep.runner.saved_model(key), outcome.weights_hash)


def test_shuffling_columns_may_take_a_share_of_the_training(tmp_path):
    sweep = InlineSweep(tmp_path)
    config = sweep.spec.space.draw(lambda axis: extremes(axis.leaf)[0])
    allowed, plan = [], sweep.runner.trainer.plan(config)
    for seconds in (1, 16, 600):
        epochs = round(seconds / plan.seconds(plan.steps_per_epoch))
        run = run_of(0, config, 0.5)
        sweep.record.save(
            run, curve=[structs.replace(run.curve[0], step=epochs * plan.steps_per_epoch)]
        )
        allowed.append(importance._allowance(sweep.runner))
    assert allowed == pytest.approx([3, 8, 20], rel=0.01)
