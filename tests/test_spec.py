import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnist_exp import InputError
from mnist_exp.cli.options import overrides
from mnist_exp.spec import loader, template
from mnist_exp.spec.ranges import Choices, Range
from mnist_exp.spec.space import parse_space
from mnist_exp.text import decode
from mnist_exp.trainers.dense import suggesting
from mnist_exp.trainers.dense.params import PARAMS
from tests import records
from tests.inline import setup_of
from tests.support import ROOT

RICH = """\
params:
  optimizer: {choices: [SGD, Adam, momentum]}
  learning_rate:
    by: optimizer
    cases: {sgd: {low: 0.1, high: 0.5, step: 0.1}, adam: 1e-3, momentum: {choices: [0.01, 0.1]}}
  momentum: {choices: [0.5, 0.9]}
  hidden_sizes: {depth: {low: 0, high: 2}, width: {choices: [8, 16]}}
  activation: {choices: [ReLU, tanh]}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, *settings, **options):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return records.load(path, overrides=overrides(list(settings)), **options)

    return load


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("trails: 3", ["line 1", "`trails`", "Did you mean `trials`"]),
        ("seed: 1\ntrials: 3\nseed: 2", ["line 3", "repeated key", "line 1"]),
        ("n_trials: 3", ["Write `trials`"]),
        ("params:\n  lr: 0.1", ["line 2", "`params.lr`", "Write `learning_rate`"]),
        ("params:\n  dropout: {min: 0, max: 1}", ["`params.dropout.min`", "Write `low`"]),
        ("params:\n  loss: {values: [mse]}", ["Write `choices`"]),
        ("params:\n  learning_rate: {low: 0, high: 1, log: true}", ["above 0", "try 1e-5"]),
        ("params:\n  learning_rate: {low: 1, high: 0.1}", ["line 2", "Swap them"]),
        ("params:\n  learning_rate: [0.1, 1]", ["ambiguous", "choices"]),
        ("params:\n  learning_rate: 0,01", ["`0,01`", "with a point"]),
        ("params:\n  learning_rate: .nan", ["must be a number"]),
        ("params:\n  learning_rate: inf", ["must be a number"]),
        ("params:\n  dropout: 1", ["below 1", "found `1`"]),
        ("params:\n  epochs: 2.5", ["whole number", "Try 3"]),
        ("params:\n  epochs: 2\n  steps: 9", ["line 3", "Keep one"]),
        ("params:\n  activation: rellu", ["Did you mean `relu`"]),
        ("params:\n  activation: {choices: []}", ["empty"]),
        ("params:\n  dropout: {by: keep, cases: {last: 0}}", ["Add: best"]),
        ("params:\n  optimizer: {by: momentum, cases: {0.9: sgd}}", ["depend on each other"]),
        ("sampler: grid\nparams:\n  dropout: {low: 0, high: 0.5}", ["`step` or `choices`"]),
        ("start_from: [{dropout: 0.9}]\nparams:\n  dropout: {low: 0, high: 0.5}", ["outside"]),
        ("timeout: soon", ["90s"]),
        ("params: {epochs: 3\ntrials: 4", ["not valid YAML", "line 1"]),
        ("- a\n- b", ["`key: value` pairs"]),
        ("", ["empty"]),
        ("a: " + "[" * 17 + "]" * 17, ["nested over 16"]),
        pytest.param("a: " + "[" * 100_000, ["line 1", "nest"], id="deep"),
        pytest.param("#" * 1_000_001, ["1,000,000 bytes"], id="long"),
        pytest.param(
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            ["over 50,000 values"],
            id="aliases",
        ),
    ],
)
def test_a_bad_file_is_refused_with_place_rule_and_remedy(load, text, parts):
    with pytest.raises(InputError) as error:
        load(text)
    for part in ["mine.yaml", *parts]:
        assert part in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_line_ends_change_nothing(load, encoding):
    text = "name: café\n" + RICH
    assert load(text.replace("\n", "\r\n").encode(encoding)).as_yaml() == load(text).as_yaml()
    assert load(text.encode(encoding)).name == "café"


@given(st.text(st.characters(categories=["L"]), min_size=1, max_size=6))
def test_valid_utf_8_is_never_taken_for_anything_else(name):
    assert decode(f"name: {name}".encode(), "a file") == f"name: {name}"


def test_values_take_their_type_from_the_key(load):
    spec = load(
        "name: 2024\ndata: {label: no}\ntimeout: 1h30m\nparams:\n  learning_rate: 1e-4\n"
        "  shuffle: No\n  steps: 1e3\n  hidden_sizes: {choices: [[128], [256, 128], []]}"
    )
    config = spec.space.only()
    assert (spec.name, spec.data.label, spec.timeout) == ("2024", "no", 5400)
    assert (config["learning_rate"], config["shuffle"], config["steps"]) == (1e-4, False, 1000)
    assert spec.space.forms["hidden_sizes"] == Choices(((128,), (256, 128), ()))
    assert "epochs" not in config


def test_options_replace_keys_and_data_names_the_sweep(load, tmp_path):
    spec = load("params: {steps: 9}", "params.epochs=3", "confirm.top=1", data=tmp_path / "a.csv")
    assert (spec.name, spec.confirm.top, spec.space.only()["epochs"]) == ("mine-a", 1, 3)
    assert load("data: sub/b.csv").data.train == str(tmp_path / "sub/b.csv")


def test_halving_is_off_where_trials_do_not_compare(load):
    assert load(RICH).pruner == "halving"
    assert load("sampler: grid\n" + RICH).pruner == "none"
    assert load("params: {epochs: {low: 1, high: 9}}").pruner == "none"


def test_a_grid_has_each_config_once_and_no_param_without_effect(load):
    spec = load("sampler: grid\n" + RICH)
    configs = list(spec.space.grid())
    # 5 + 1 + 2 * 2 optimizer settings; no layer, or (2 + 4) sizes times 2 activations.
    assert spec.trials == len({str(config) for config in configs}) == len(configs) == 10 * 13
    for config in configs:
        assert ("momentum" in config) == (config["optimizer"] == "momentum")
        assert ("activation" in config) == ("dropout" in config) == bool(config["hidden_sizes"])
    assert {c["learning_rate"] for c in configs if c["optimizer"] == "sgd"} == {
        0.1,
        0.2,
        0.3,
        0.4,
        0.5,
    }


@given(st.data())
def test_what_is_drawn_fits_the_stored_space_and_not_an_edited_one(data):
    import yaml

    spec = records.load(yaml.safe_load(RICH))
    config = spec.space.draw(lambda axis: data.draw(st.sampled_from(list(axis.leaf.points()))))
    assert parse_space(spec.as_yaml(), PARAMS).locate(config) is not None
    edited = parse_space(spec.as_yaml().replace("[8, 16]", "[8, 24]"), PARAMS)
    assert (edited.locate(config) is None) == (16 in config["hidden_sizes"])
    assert spec.space.locate({**config, "epochs": 11}) is None


@given(st.text(alphabet="ab:{}[],-&*!|>'\"#% \n\t0.e", max_size=40))
def test_no_text_brings_any_other_error(text):
    try:
        spec = records.load({}, overrides=overrides([f"params.hidden_sizes={text}"]))
    except InputError as error:
        assert "--set" in str(error)
    else:
        assert "hidden_sizes" in spec.space.forms


def test_a_network_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"params.hidden_sizes.* GB of memory .* narrower"):
        setup_of({"params": {"hidden_sizes": [900_000, 900_000]}})


def test_a_no_break_space_is_named(load):
    with pytest.raises(InputError, match=r"no-break spaces .* line 2"):
        load("seed: 1\ntrials:\xa05\nparams: {epochs: 3}")


def test_a_stepped_range_ends_on_a_step(load):
    form = load("params: {dropout: {low: 0, high: 0.35, step: 0.1}}").space.forms["dropout"]
    assert form == Range(0, 0.3, step=0.1)


@pytest.mark.parametrize("name", loader.bundled())
def test_bundled_files_load(name):
    assert records.load(name).name == name


def test_the_template_and_the_docs_list_every_param(load):
    suggested, trials = suggesting.suggested(suggesting.ANY_TABLE)
    text = template.head({"train": "mnist"}, "", trials, ["a", "b"], None)
    text += template.params_section(list(PARAMS.values()), suggested)
    assert load(text).space.swept
    assert all(f" {name}:" in text for name in PARAMS)
    assert template.params_table(PARAMS) in (ROOT / "docs/sweep-file.md").read_text()
