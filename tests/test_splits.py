"""Splits that do not leak: folds, copies, groups, time, and columns that give the label away."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mnist_exp import InputError
from mnist_exp.data import splitting, ties
from mnist_exp.data.prepare import prepare
from mnist_exp.data.splits import TEST
from mnist_exp.spec.sweep import DataSpec
from tests.records import load


def noise(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)).round(3)).add_prefix("x")
    return frame.assign(label=rng.choice(["a", "b"], rows))


def read(frame, **keys):
    return prepare(load({"data": {"label": "label", **keys}}).data, frame)


def straddlers(prepared, groups):
    """How many groups have rows in more than one part or fold."""
    return int(
        (pd.Series(prepared.dataset.splits.roles).groupby(np.asarray(groups)).nunique() > 1).sum()
    )


DAYS = pd.date_range("2020-01-01", periods=200).strftime("%Y-%m-%d").to_numpy().repeat(3)


@given(st.integers(20, 200), st.integers(2, 5), st.integers(1, 4), st.integers(0, 99))
def test_folds_keep_units_whole_and_give_each_a_share_of_every_class(count, folds, size, seed):
    units = np.arange(count * size) // size
    strata = (units % 4 == 0).astype(int)
    roles = splitting.at_random(strata, units, splitting.Sizes(0.1, 0, folds), seed, "data")
    assert set(roles) <= {TEST, *range(folds)} and (roles == TEST).any()
    assert (roles.reshape(-1, size) == roles[::size, None]).all()
    for stratum in (0, 1):
        counts = np.bincount(roles[(roles >= 0) & (strata == stratum)], minlength=folds)
        assert np.ptp(counts) <= size


def test_folds_are_the_default_for_small_tables_only(mnist):
    images = mnist[0].x[:500], mnist[0].labels[:500]
    found = [
        read(noise()),
        read(noise(), validation=0.2),
        read(noise(20_001)),
        prepare(DataSpec(), images),
    ]
    assert [each.dataset.splits.folds for each in found] == [5, 1, 1, 1]
    assert "`data.folds`" in found[0].notes[-1] and len(found[0].dataset.splits.validation) == 540
    assert [len(read(noise(), test=t).dataset.splits.test) for t in (0.25, "none")] == [150, 0]
    with pytest.raises(InputError, match="exclude each other"):
        read(noise(), folds=3, validation=0.2)


def test_copies_stay_together_unless_chance_explains_them():
    tripled = pd.concat([noise(200)] * 3, ignore_index=True).assign(row_id=np.arange(600))
    assert straddlers(read(tripled), np.arange(600) % 200) == 0
    assert straddlers(read(tripled, copies="apart"), np.arange(600) % 200) > 100
    switches = noise().assign(**{name: lambda f, n=name: f[n] > 0 for name in ("x0", "x1", "x2")})
    assert read(switches.drop(columns="x3")).settings.copies == "apart"


def test_groups_are_found_by_name_and_an_ordinary_category_is_none():
    machines, sites = np.arange(600) // 10, np.arange(600) // 15
    frame = noise().assign(machineID=machines, town=[f"town {n}" for n in machines])
    found = read(frame)
    assert (found.settings.group, straddlers(found, machines)) == ("machineID", 0)
    assert (
        found.columns["machineID"] == "left out: the group" and "one-hot" in found.columns["town"]
    )
    assert read(frame.assign(site_id=sites)).settings.group == "site_id"
    assert straddlers(read(frame.drop(columns="machineID"), group="town"), machines) == 0
    for other, keys in (
        (frame.drop(columns="machineID"), {}),
        (frame, {"group": "none"}),
        (frame, {"types": {"machineID": "category"}}),
        (frame.assign(machineID=machines // 4), {}),  # too few
        (frame.assign(machineID=np.minimum(machines, 50)), {}),  # one is too large
    ):
        assert read(other, **keys).settings.group == "none"


def test_rows_that_are_tied_either_way_are_one_unit():
    assert ties.joined(np.array([0, 0, 1, 1, 2, 3]), np.array([0, 1, 1, 2, 3, 2])).tolist() == [
        0,
        0,
        0,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_sorted_dates_put_the_latest_days_in_the_test(step):
    frame = noise().assign(day=DAYS[::step], shop_id=np.arange(600) % 40)
    found = read(frame)
    train, validation, test = (
        frame.day.iloc[rows] for rows in found.dataset.splits.parts().values()
    )
    assert train.max() < validation.min() <= validation.max() < test.min() and len(test) == 60
    assert (found.settings.time, found.settings.group, found.settings.folds) == ("day", "none", 1)
    assert read(frame, time="none").settings.group == "shop_id"

    shuffled = frame.sample(frac=1, random_state=0).drop(columns="shop_id")
    assert read(shuffled).settings.time == "none"
    assert shuffled.day.iloc[read(shuffled, time="day").dataset.splits.test].min() == test.min()


def test_picture_folders_give_a_validation_part_and_groups(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 120), ("val", 10)):
        for index in range(count):
            folder = tmp_path / part / "ab"[index % 2] / f"person {index // 3}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(
                folder / f"{index}.png"
            )
    found = prepare(DataSpec(str(tmp_path)))
    assert found.dataset.splits.validation.tolist() == list(range(120, 130))
    people = [path.parent.name for path in sorted(tmp_path.glob("train/*/*/*.png"))]
    roles = pd.Series(found.dataset.splits.roles[:120]).groupby(people).nunique()
    assert (found.settings.group, roles.max(), len(found.dataset.splits.test)) == ("folder", 1, 12)
    assert len(prepare(DataSpec(str(tmp_path), validation=0.2)).dataset.splits.test) == 10


def test_the_label_under_another_spelling_is_left_out():
    frame = noise()
    reworded = frame.assign(state=frame.label.map({"a": "open", "b": "closed"}))
    assert "label under another spelling" in read(reworded).columns["state"]
    assert read(reworded).dataset.digest == read(frame).dataset.digest
    assert "one-hot" in read(reworded[["state", "label"]]).columns["state"]
    kept = read(reworded, types={"state": "category"})
    assert "one-hot" in kept.columns["state"] and "`state`" in kept.warnings[0]
    prices = frame.assign(label=frame.x0 * 1000 + 5)
    assert "label under another spelling" in read(prices).columns["x0"]


def test_a_column_that_nearly_gives_the_label_is_named():
    frame = noise().sort_values("label")
    tickets = np.sort(np.random.default_rng(0).choice(10**6, 600, replace=False))
    (warning,) = read(frame.assign(ticket=tickets).sample(frac=1, random_state=0)).warnings
    assert "`ticket`" in warning
    useful = frame.assign(x0=frame.x0 + 2 * (frame.label == "a"))
    assert read(useful).warnings == read(pd.concat([noise(200)] * 3)).warnings == []


def test_test_rows_that_repeat_training_rows_are_marked():
    x, y = noise().drop(columns="label").to_numpy(), noise().label.to_numpy(str)
    assert prepare(DataSpec(), ((x[:500], y[:500]), (x[470:], y[470:]))).dataset.seen.sum() == 30
    signs = (x > 0) * 1.0
    assert (
        prepare(DataSpec(), ((signs[:500], y[:500]), (signs[500:], y[500:]))).dataset.seen is None
    )
