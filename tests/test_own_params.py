"""Params of any name and form, and finding a user's code without running it."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mnist_exp import InputError
from mnist_exp.commands.request import Request
from mnist_exp.spec import code, document, functions
from mnist_exp.spec.params import as_config
from mnist_exp.spec.ranges import extremes
from mnist_exp.spec.space import read_space
from tests.records import load

OWN = """
objective: fit.py:objective
params:
  C: {low: 1, high: 100, log: true}
  share: {low: 0, high: 1}
  Kernel: {choices: [RBF, linear]}
  gamma: {by: Kernel, cases: {RBF: {low: 1e-4, high: 1e-1, log: true}, linear: auto}}
  max_depth: {choices: [null, 3]}
  widths: {depth: {low: 1, high: 2}, width: {choices: [4, 8]}}
  strides: [1, 2]
  zip: "01234"
  flag: no
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "fit.py").write_text("raise SystemExit('it was run')\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_own_params_keep_their_spelling_and_type(folder):
    (folder / "own.yaml").write_text(OWN)
    spec = load("own.yaml", overrides={"params.Extra": document.parse("1e-3", "--set")})
    first, last = (
        spec.space.draw(lambda axis, end=end: extremes(axis.leaf)[end]) for end in (0, -1)
    )
    fixed = {"strides": (1, 2), "zip": "01234", "flag": "no", "Extra": 0.001}
    assert first == dict(
        C=1, share=0, Kernel="RBF", gamma=1e-4, max_depth=None, widths=(4,), **fixed
    )
    assert last == dict(
        C=100, share=1, Kernel="linear", gamma="auto", max_depth=3, widths=(8, 8), **fixed
    )
    assert type(last["C"]) is int and type(last["share"]) is float
    assert spec.space.locate(first) and spec.space.locate(last)
    assert spec.space.locate({**last, "removed since": 1}) is None
    (folder / "again.yaml").write_text(spec.as_yaml())
    assert load("again.yaml").space.forms == spec.space.forms


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**60), 2**60),
    st.floats(-1e30, 1e30),
    st.sampled_from(["1e-4", "007", "true", "null", "1_000", "No", "a: b", ".5", "é"]),
)


@given(st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=5))
def test_any_value_comes_back_from_an_exported_config(value):
    config = as_config({"Value": value})
    text = document.dump({"params": config})
    node = document.parse(text, "best.yaml").mapping()["params"]

    assert repr(read_space(node, {}, is_open=True).only()) == repr(config)


def test_code_is_read_with_what_it_imports_from_beside_it(folder):
    (folder / "fit.py").write_text(
        "import json, numpy\nfrom lib.parts import a\nimport unused_not_here\n"
    )
    (folder / "lib").mkdir()
    (folder / "lib/parts.py").write_text("def a():\n    from . import more\n")
    (folder / "lib/more.py").write_text("X = 1\n")
    before = load({"objective": "fit.py:objective"}).code
    files = {module.file for module in before.modules}
    assert files == {"fit.py", "lib/__init__.py", "lib/parts.py", "lib/more.py"}
    (folder / "lib/more.py").write_text("X = (  # a remark\n 1)\n")
    assert code.is_same(before, load({"objective": "fit:objective"}).code)
    (folder / "lib/more.py").write_text("X = 2\n")
    assert not code.is_same(before, load({"objective": "fit.py:objective"}).code)
    assert load({"objective": "scipy.optimize:rosen"}).code.is_installed


def test_a_function_from_python_is_known_by_its_source_and_its_numbers_but_keeps_its_secrets():
    def make(target, password):
        return lambda params, seed: (params["x"] - target) ** 2 + len(password)

    one, same, other = (
        functions.as_code(make(target, "hunter2"), "objective") for target in (3, 3, 4)
    )
    assert code.is_same(one, same) and not code.is_same(one, other)
    assert "hunter2" not in one.modules[0].source


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objective": "gone.py:f"}, "no such file"),
        ({"objective": "val_loss"}, "write `metric`"),
        ({"model": "fit.py"}, "net.py:build"),
        ({"model": "no_such_module:f"}, "write no_such_module.py"),
        ({"model": "broken.py:f"}, "broken.py, line 2 is not valid Python"),
        ({"objective": "fit.py:f", "metric": "error"}, "which way is better"),
        ({"objective": "fit.py:f", "data": "mnist"}, "does not go with `objective`"),
        ({"objective": "fit.py:f", "model": "fit.py:g"}, "does not go with `objective`"),
        ({"objective": "<function>"}, "came from Python"),
        ({"device": "gpu", "params": {"input_scale": True}}, "for the CPU only"),
    ],
)
def test_mistakes_are_named(folder, keys, message):
    (folder / "broken.py").write_text("x = 1\ndef f(:\n")
    (folder / "s.yaml").write_text(yaml.safe_dump(keys))
    with pytest.raises(InputError, match=message):
        Request.of("s.yaml", None, {})
