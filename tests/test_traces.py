"""Graphs that are kept in the cache."""

import platform
import sys

import numpy as np
import pytest
import tensorflow as tf

from mnist_exp.trainers.dense import traces
from mnist_exp.trainers.dense.traces import StoredTraces

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MNIST_EXP_CACHE", str(tmp_path / "cache"))


def product(key, factor):
    """As a new worker would get it. Returns whether it had to trace."""
    variables, tracings = {"w": tf.Variable(factor * X.T, shape=[None, None])}, []

    def body(x):
        tracings.append(key)
        return tf.while_loop(
            lambda i, _: i < 2,
            lambda i, y: (i + 1, y + x @ variables["w"]),
            (0, 0 * x @ variables["w"]),
        )[1]

    found = StoredTraces(variables).call(key, body, tf.constant(X))
    np.testing.assert_array_equal(found, 2 * factor * X @ X.T)
    return bool(tracings)


def test_a_graph_is_traced_once_and_runs_on_each_workers_own_variables():
    assert [product("a", 1), product("a", 2), product("b", 3)] == [True, False, True]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda good: good[:-9], lambda good: good[::-1]])
def test_a_damaged_graph_is_traced_again(tmp_path, damage):
    product("damaged", 1)
    (path,) = tmp_path.glob("cache/graphs/*/*")
    path.write_bytes(damage(path.read_bytes()))
    assert [product("damaged", 1), product("damaged", 1)] == [True, False]


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "cache").write_text("A file is in the folder's place.")
    assert [product("homeless", 1), product("homeless", 1)] == [True, True]


def test_other_code_does_not_get_our_graphs(tmp_path, monkeypatch):
    traced = []
    for source in ("one", "one", "two"):
        (tmp_path / "network.py").write_text(source)
        monkeypatch.setattr(traces, "CODE_DIGEST", traces.code_digest(tmp_path))
        traced.append(product("edited", 1))
    assert traced == [True, False, True]


def test_denormal_numbers_become_zero():
    """Some processors take a hundred times as long over them, and Adam's slots decay into them."""
    tiny = tf.fill([16], 1e-20)
    assert not StoredTraces({}).call("square", lambda x: x * x, tiny).numpy().any()


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="oneDNN")
def test_this_tensorflow_has_the_direct_product():
    assert traces.HAS_DIRECT_PRODUCT
