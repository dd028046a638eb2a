"""Drawing, halving and confirming, on records alone."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from mnist_exp.search.confirming import Confirming
from mnist_exp.search.halving import Halving
from mnist_exp.search.importance import param_importance
from mnist_exp.search.sampler import Sampler
from mnist_exp.trainers.dense import sizing
from mnist_exp.trainers.plan import Plan
from tests.records import history_of, load, run_of
from tests.support import SPACE


def search(file, count, score):
    """`score` of a config: None diverges."""
    spec, runs = load(file), []
    sampler = Sampler(spec, "maximize", lambda: runs, [])
    for number in range(count):
        config, protected = sampler.draw(number)
        sampler.take(config)
        assert spec.space.locate(config) is not None
        runs.append(replace(run_of(number, config, score(config)), protected=protected))
        sampler.learn(runs[-1])
    return spec, runs


def test_tpe_leaves_the_region_that_diverges_and_importance_names_its_param():
    def score(config):
        return None if config["learning_rate"] > 0.005 else 0.9 - config["learning_rate"]

    spec, runs = search({"params": SPACE}, 70, score)
    assert sum(run.state == "diverged" for run in runs[30:]) < 12  # at random: 26
    assert next(iter(param_importance(history_of(spec, runs)))) == "learning_rate"


def test_tpe_is_not_drawn_to_poor_trials_that_passed_unseen():
    spec, runs = search({"params": SPACE, "sampler": "random"}, 40, lambda config: 0.3)
    for number, run in enumerate(runs):
        if run.params["learning_rate"] < 0.005:
            runs[number] = replace(run, state="pruned", outcome=None, rungs={2: 0.9 + number / 1e3})
    spec = load({"params": SPACE})
    rates = [
        Sampler(spec, "maximize", lambda: runs, []).draw(n)[0]["learning_rate"]
        for n in range(40, 60)
    ]
    assert sum(rate < 0.005 for rate in rates) >= 15


def test_in_a_hurry_most_configs_are_new_mixes_of_recent_proposals():
    spec, runs = search({"params": SPACE}, 40, lambda config: -config["learning_rate"])
    sampler = Sampler(spec, "maximize", lambda: runs, [])
    calm = [sampler.draw(number)[0] for number in range(40, 104, 4)]  # TPE's turns
    hurried = [sampler.draw(number, in_a_hurry=True)[0] for number in range(104, 344, 4)]
    assert all(spec.space.locate(config) for config in hurried)
    rates = {config["learning_rate"] for config in calm + hurried}
    assert 26 <= len(rates) < 32 and sorted(rates)[len(rates) // 2] < 0.004  # at random: 0.01


def test_steps_from_the_leader_find_a_narrow_peak():
    def score(config):
        rate, stddev = config["learning_rate"] / 0.02, config["init_stddev"] / 0.03
        return -math.hypot(math.log(rate), math.log(stddev))

    def mean_best(sampler):
        files = ({"params": SPACE, "sampler": sampler, "seed": seed} for seed in range(6))
        return np.mean([max(run.score for run in search(file, 30, score)[1]) for file in files])

    assert mean_best("tpe") > 0.75 * mean_best("random")


@pytest.mark.parametrize(
    "params",
    [
        SPACE,
        {"hidden_sizes": {"choices": [[], [900, 900, 900]]}, "optimizer": "sgd"},
        {
            "hidden_sizes": {"depth": 4, "width": {"choices": [8, 512]}},
            "dropout": {"choices": [0.5, 0.6]},
        },
        {"init_stddev": {"choices": ["auto", 1]}, "steps": {"low": 10, "high": 90, "step": 20}},
        {
            "loss": {"choices": ["quadratic"]},
            "shuffle": {"choices": [False]},
            "schedule": "constant",
        },
    ],
)
def test_first_guesses_lie_in_any_space(params):
    space = load({"params": params}).space.for_task("classification", {"loss": "cross_entropy"})
    guesses = sizing.first_guesses(space, sizing.Shape(500, 100, 12, 3, is_image=False))
    assert len(guesses) == 3 and all(space.locate(guess) is not None for guess in guesses)


def test_a_param_that_only_the_worst_trials_have_is_not_called_important():
    params = SPACE | {
        "optimizer": {"choices": ["adam", "momentum"]},
        "momentum": {"low": 0, "high": 0.99},
    }

    def score(config):
        if config["optimizer"] == "momentum":
            return 0.1 + 0.1 * config["momentum"]
        return 0.9 - config["learning_rate"]

    for seed in range(5):
        spec, runs = search({"params": params, "sampler": "random", "seed": seed}, 60, score)
        shares = param_importance(history_of(spec, runs))
        assert shares["momentum"] < 0.02 and next(iter(shares)) in ("optimizer", "learning_rate")
    assert param_importance(history_of(spec, runs[:19])) == {}


def test_a_continued_sweep_draws_anew():
    spec, runs = search({"params": SPACE, "sampler": "random"}, 5, lambda config: 0.5)
    later = Sampler(spec, "maximize", lambda: runs, []).draw(5)[0]
    assert later["learning_rate"] not in {run.params["learning_rate"] for run in runs}


def test_a_small_space_is_used_up_before_anything_repeats():
    params = {"batch_size": {"low": 1, "high": 10}, "loss": {"choices": ["mse", "quadratic"]}}
    _, runs = search({"params": params}, 22, lambda config: config["batch_size"] / 10)
    assert len({str(run.params) for run in runs[:20]}) == 20


def test_start_from_goes_first_once_and_the_rest_is_drawn():
    rate = {"by": "optimizer", "cases": {"sgd": {"low": 0.1, "high": 1}, "adam": 0.001}}
    params = SPACE | {"optimizer": {"choices": ["adam", "sgd"]}, "learning_rate": rate}
    starts = [{"hidden_sizes": [9, 30]}, {"learning_rate": 0.5}]
    spec, runs = search({"params": params, "start_from": starts}, 3, lambda config: 0.5)
    assert [run.protected for run in runs] == [True, True, False]
    assert runs[0].params["hidden_sizes"] == (9, 30)
    assert (runs[1].params["optimizer"], runs[1].params["learning_rate"]) == ("sgd", 0.5)
    assert Sampler(spec, "maximize", lambda: runs[:1], []).starts == [{"learning_rate": 0.5}]


@pytest.mark.parametrize(("metric", "sign"), [("val_accuracy", 1), ("val_log_loss", -1)])
def test_halving_lets_the_best_third_go_on_and_at_the_last_rung_half(metric, sign):
    halving, numbers = Halving(history_of(load({}), [], metric=metric)), iter(range(999))

    def go_on(level, *scores):
        runs = (replace(run_of(next(numbers), {}, 0.5), rungs={level: sign * s}) for s in scores)
        return [halving.goes_on(run, level) for run in runs]

    assert go_on(2, 0.9, 0.5, 0.4, 0.8, 0.95) == [True, False, False, False, True]
    assert go_on(2, 0.92, 0.85) == [True, False]  # second of six; fourth of seven
    assert go_on(1, 0.9, 0.5, 0.4, 0.8) == [True, False, False, True]
    assert sum(go_on(3, *[1.0] * 30)) < 4


def confirm(trial_scores, fresh_scores, setting=None, seconds=1.0):
    spec = load({"params": SPACE, "confirm": setting or {"top": 2, "seeds": 2}})
    trials = [run_of(n, {"epochs": n}, score) for n, score in enumerate(trial_scores)]
    history = history_of(spec, trials)
    confirming = Confirming(spec, history, lambda config: Plan(30, 1, 30, 1, seconds / 30, 0))
    for trial, scores in fresh_scores.items():
        for seed, score in zip(confirming.seeds, scores, strict=True):
            run = replace(run_of(trial, {}, score), kind="confirm", seed=seed)
            history.runs[run.key] = run
    return confirming, history


def test_the_best_mean_on_fresh_seeds_wins_with_its_first_run():
    confirming, history = confirm([0.99, 0.95, 0.5], {0: [0.96, 0.9], 1: [0.93, 0.95]})
    winner = history.runs[confirming.winner().runs[0]]
    assert (winner.kind, winner.trial, winner.seed) == ("confirm", 1, confirming.seeds[0])


def test_a_config_that_diverges_on_a_fresh_seed_is_out():
    confirming, history = confirm([0.99, 0.95, 0.5], {0: [0.99, None], 1: [0.9, 0.9]})
    assert history.runs[confirming.winner().runs[0]].trial == 1
    confirming, _ = confirm([0.99, 0.95, 0.5], {0: [0.99, None], 1: [None, 0.9]})
    assert [run.trial for run in confirming.final().trials] == [0, 1, 2]


@pytest.mark.parametrize(
    ("scores", "seconds", "expected"),
    [
        ([0.9, 0.899, 0.898, 0.897], 0.1, (3, 2)),
        ([0.9, 0.8, 0.7, 0.6], 0.1, (1, 2)),  # a clear winner
        ([0.9, 0.899, 0.898, 0.897], 100, (2, 1)),  # dear beside the search
    ],
)
def test_confirming_is_sized_to_the_doubt_and_the_work(scores, seconds, expected):
    final = confirm(scores, {}, setting=True, seconds=seconds)[0].final()
    assert (len(final.trials), len(final.seeds)) == expected
