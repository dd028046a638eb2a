"""New rows are read as in training, each by itself, and refused where they would mislead."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_exp import InputError
from mnist_exp.data import unlabelled
from mnist_exp.data.prepare import prepare
from mnist_exp.spec.sweep import DataSpec

RNG, ROWS = np.random.default_rng(0), 300
TRAINING = pd.DataFrame(
    {
        "income": [f"{n // 1000}.{n % 1000:03d}" for n in RNG.integers(1000, 9999, ROWS)],
        "rate": [f"{n}%" for n in RNG.integers(100, size=ROWS)],
        "w": [f"{n:.2f}".replace(".", ",") for n in RNG.normal(size=ROWS)],
        "day": [f"{n:02d}/03/2024" for n in RNG.integers(1, 29, ROWS)],
        "member": RNG.choice(["True", "False"], ROWS),
        "paid": RNG.choice(["1", "0"], ROWS),
        "code": RNG.choice(["007", "02", "x"], ROWS, p=[0.2, 0.2, 0.6]),
        "label": RNG.choice(["high", "low"], ROWS),
    }
)
INPUTS = prepare(DataSpec(label="label"), TRAINING).dataset.inputs
ODD_CELLS = {
    "income": ["9.055", "9055", "1.5", "2,5", ""],
    "w": ["1", "0.25", "1.203", "0,125"],
    "day": ["01/02/2024", "13/02/2024", "2024-02-01", "01.02.2024"],
    "member": ["Y", "0", "yes", "maybe"],
}


def read(frame, inputs=INPUTS, force=False):
    return unlabelled.from_python(frame, inputs, force)


@settings(max_examples=20)
@given(
    st.lists(
        st.fixed_dictionaries({k: st.sampled_from(v) for k, v in ODD_CELLS.items()}),
        min_size=2,
        max_size=5,
    )
)
def test_a_rows_inputs_never_depend_on_the_other_rows(rows):
    frame = TRAINING.head(len(rows)).assign(**pd.DataFrame(rows))
    np.testing.assert_array_equal(read(frame).x[:1], read(frame.head(1)).x)


def test_numbers_and_dates_mean_what_they_did_in_training(tmp_path):
    new = TRAINING.head(2).assign(income=["9.055", "1.5"], w=["1.203", "1"], day="01/02/2024")
    new.to_csv(tmp_path / "new.csv", sep=";", index=False)
    for x in (read(new).x, unlabelled.read([tmp_path / "new.csv"], INPUTS).x):
        assert [*x[:, 0], x[0, 2]] == pytest.approx([9055, 1.5, 1.203])
        assert x[0, 3] == read(new.assign(day="2024-02-01")).x[0, 3]
    with pytest.raises(InputError, match="does not have the day first"):
        read(new.assign(day=["01/02/2024", "01/13/2024"]))
    iso = prepare(DataSpec(label="label"), TRAINING.assign(day="2024-03-" + TRAINING.day.str[:2]))
    with pytest.raises(InputError, match="day or the month first"):
        read(new.assign(day=["01/02/2024", "13/01/2024"]), iso.dataset.inputs)


@pytest.mark.parametrize("spelling", [("yes", "no"), ("Y", "N"), (1, 0), (True, False), ("1", "0")])
def test_truth_has_one_spelling(spelling):
    words = dict(zip(("True", "False", "1", "0"), spelling * 2, strict=True))
    new = TRAINING.assign(member=TRAINING.member.map(words), paid=TRAINING.paid.map(words))
    np.testing.assert_array_equal(read(new).x, read(TRAINING).x)


def test_a_code_that_lost_its_zeros_on_the_way_is_still_known():
    coded = TRAINING[TRAINING.code != "x"]
    np.testing.assert_array_equal(read(coded.assign(code=coded.code.astype(int))).x, read(coded).x)


def test_an_unknown_category_is_the_mean_of_the_known_and_is_counted():
    batch = read(TRAINING.head(5).assign(code=["new", "new", "x", "x", "x"]))
    assert batch.x[0, -3:] == pytest.approx(read(TRAINING).x[:, -3:].mean(0), abs=0.02)
    assert "`code`: 2 of 5 rows" in batch.notes[0]


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("code", "new", "unknown"),
        ("w", "", "empty"),
        ("rate", "45", "far outside"),
        ("income", "4,5", "far outside"),
    ],
)
def test_a_column_that_is_mostly_unlike_training_is_refused_by_name(column, value, cause):
    changed = TRAINING.head(20).assign(**{column: value})
    with pytest.raises(InputError, match=f"`{column}` is {cause}.*--force"):
        read(changed)
    assert len(read(changed, force=True).x) == 20 and len(read(changed.head(19)).x) == 19


def test_later_dates_are_normal():
    assert read(TRAINING.assign(day="2031-01-01")).notes == []


def test_markers_of_gaps_are_found_or_declared():
    ages = np.where(np.arange(ROWS) % 10, RNG.integers(18, 80, ROWS), -999)
    frame = TRAINING[["w", "label"]].assign(age=ages)
    expected = prepare(DataSpec(label="label"), frame.replace(-999, np.nan)).dataset.digest
    found = prepare(DataSpec(label="label"), frame)
    assert found.dataset.digest == expected and "-999 marks a gap" in str(found.notes)
    declared = DataSpec(label="label", missing=("unknown", "500"))
    assert prepare(declared, frame.replace(-999, 500)).dataset.digest == expected
    assert (
        prepare(declared, frame.astype(str).replace("-999", "Unknown")).dataset.digest == expected
    )
    assert prepare(DataSpec(label="label", missing=()), frame).dataset.digest != expected
