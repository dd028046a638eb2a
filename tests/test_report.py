import re

import numpy as np
import pytest

from mnist_exp.report import advice
from mnist_exp.store.records import Assessment
from mnist_exp.tasks.errors import Confusion
from tests.records import history_of, load, rendered, result_of, run_of
from tests.support import SPACE

SPEC = load({"name": "<script>alert(1)</script>", "params": SPACE})


def config(rate=0.01, width=16):
    given = {"learning_rate": rate, "init_stddev": 0.02 + rate, "hidden_sizes": (width,)}
    return SPEC.space.complete(given, None)


def test_the_report_has_its_parts_in_order_and_needs_no_network(digits):
    html = (digits.path / "out/report.html").read_text()
    headings = ["The winner", "What to try next", "Best score over time", "Which params mattered"]
    headings += ["Learning rate against", "Score against model size", "Confusion matrix"]
    headings += [
        "Precision and recall",
        "Reliability",
        "Most confident mistakes",
        "First-layer weights",
        "Trials, best first",
    ]
    found = re.findall(r"<h[23]>(.*?)</h[23]>", html)
    assert [text[: len(start)] for text, start in zip(found, headings, strict=True)] == headings
    assert f"{digits.summary['best']['test_accuracy']:.4f}" in html
    assert not re.search(r"""(src|href)=["'](?!data:)|<script|url\(""", html)


@pytest.mark.parametrize(("trials", "classes"), [(1, 2), (2000, 100)])
def test_few_and_many_trials_and_classes(trials, classes):
    rng = np.random.default_rng(0)
    runs = [
        run_of(n, config(10 ** rng.uniform(-3, -1), int(rng.integers(8, 33))), rng.uniform(0.5, 1))
        for n in range(trials)
    ]
    history = history_of(SPEC, runs, [f"<i>$_{n}$" for n in range(classes)])
    confusion = (np.eye(classes, dtype=int) * 9 + np.eye(classes, k=1, dtype=int)).tolist()
    assessment = Assessment(0.5, Confusion(confusion, []))
    history.result = result_of(history, runs[0], assessment=assessment)
    html = rendered(history)
    assert html.count("<td>complete</td>") == trials
    assert "<script>" not in html and "<i>" not in html and "&lt;i&gt;$_1$" in html


def test_a_sweep_in_which_all_diverged():
    history = history_of(SPEC, [run_of(n, config(0.01 * (n + 1)), None) for n in range(9)])
    html = rendered(history)
    assert "No winner" in html and "Every run diverged" in html


def test_advice_follows_from_the_trials():
    def say(*runs):
        return " ".join(advice.sentences(history_of(SPEC, runs)))

    calm = [run_of(0, config(), 0.9), run_of(1, config(0.02), 0.8)]
    assert say(*calm) == "Nothing stands out in these trials."
    assert "layer width, 32, is at the top edge" in say(*calm, run_of(2, config(width=32), 0.95))
    assert "learning_rate, 0.0011, is at the bottom edge" in say(
        *calm, run_of(2, config(0.0011), 0.95)
    )
    diverged = [run_of(n, config(n / 100), None) for n in (5, 6, 7)]
    assert "All 3 trials with learning_rate of 0.05 or more diverged" in say(*calm, *diverged)
    assert "still improving" in say(run_of(0, config(), 0.9, curve=[0.7, 0.8, 0.9]))
    assert "Trials 0 and 2 are too close" in say(*calm, run_of(2, config(0.03), 0.898))

    sized = [
        run_of(0, config(width=30), 0.9),
        run_of(1, config(width=20), 0.895),
        run_of(2, config(width=9), 0.8),
    ]
    assert advice.smallest_within_noise(history_of(SPEC, sized)).trial == 1
