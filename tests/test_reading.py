"""Files are read as their owners mean them, and nothing is lost without a note."""

import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mnist_exp import InputError
from mnist_exp.data import byte_tables, table_files, unlabelled
from mnist_exp.data.prepare import Began, prepare
from mnist_exp.spec.sweep import DataSpec

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(5, 1, (120, 2)).round(2), columns=["a", "b"])
FRAME = FRAME.assign(count=RNG.integers(300, 900, 120), label=RNG.choice(["high", "low"], 120))
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **keys):
        (tmp_path / name).write_text(
            content if isinstance(content, str) else content.to_csv(index=False)
        )
        return prepare(DataSpec(str(tmp_path / name), **keys))

    return read


@pytest.mark.parametrize(
    "labels",
    [
        ["1.1", "1.10", "007", "7", "1_0", "10"],
        ["AA", "Aa", "aa"],
        ["0.50", "1.25"],
        ["1.0", "2.0"],
    ],
)
def test_labels_come_back_as_they_were_spelled(read, labels):
    column = labels * (120 // len(labels))
    data = read(FRAME.assign(label=column)).dataset
    assert [data.inputs.classes[index] for index in data.y] == column


def test_a_rare_slip_joins_its_class_and_so_does_a_test_files_spelling(read, tmp_path):
    FRAME.assign(label=FRAME.label.str.upper() + ".").to_csv(tmp_path / "test.csv", index=False)
    slipped = read(
        CLEAN.replace("high", "High", 2).replace("low\n", "low.\n", 1),
        test=str(tmp_path / "test.csv"),
    )
    assert slipped.dataset.y.tolist() == [*(FRAME.label == "low")] * 2
    assert all(part in str(slipped.notes) for part in ("`High` (2) as `high`", "`LOW.` as `low`"))


def test_a_stored_sweep_keeps_its_classes(read, tmp_path):
    began = read(FRAME.assign(label=[1, 2] * 60)).dataset
    assert read(FRAME.assign(label=["1.0", "2.0"] * 60)).dataset.inputs.classes == ["1.0", "2.0"]
    again = prepare(DataSpec(str(tmp_path / "data.csv")), None, Began(began.inputs, None)).dataset
    assert (again.inputs.classes, again.digest) == (["1", "2"], began.digest)


SAME = {
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "aligned": FRAME.to_string(index=False),
    "tabs with decimal commas and no header": FRAME.to_csv(
        index=False, sep="\t", decimal=",", header=False
    ),
    "commas in the header": "a, cm;b, cm;count;label\n"
    + FRAME.to_csv(index=False, sep=";", decimal=",", header=False),
    "two headers": "X1,X2,X3,Y\n" + CLEAN,
    "a title with a bar": "|held out rows\n" + CLEAN,
    "a row with no label": CLEAN + "1.5,2.5,400,\n",
    "a comment": CLEAN + "# the end\n",
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_reads_as_the_clean_one_and_what_is_left_out_is_noted(read, form):
    found = read(SAME[form], "data.data")
    assert found.dataset.digest == read(CLEAN).dataset.digest
    is_noted = any("left out" in note or "second header" in note for note in found.notes)
    assert is_noted == (form in ("two headers", "a row with no label", "a comment"))


def test_stray_quotes_join_no_rows_and_real_ones_do(read):
    text = FRAME.assign(note=["x", "y"] * 60)[["a", "note", "label"]].to_csv(index=False)
    assert len(read(text.replace(",x,", ',"big one,', 2)).dataset.y) == 120
    quoted = read(text.replace(",x,", ',"two\nlines",', 9)).dataset
    assert len(quoted.y) == 120 and "two lines" in quoted.inputs.columns[1].values


def test_names_that_differ_in_case_are_two_columns(read):
    frame = FRAME.rename(columns={"a": "Max", "b": "max"})
    expected = read(CLEAN).dataset
    for found in (read(frame).dataset, prepare(DataSpec(), frame).dataset):
        assert found.digest == expected.digest
        np.testing.assert_array_equal(
            unlabelled.from_python(frame.iloc[:, ::-1], found.inputs).x, expected.x
        )
    with pytest.raises(InputError, match=r"lacks 1 .*: Max"):
        unlabelled.from_python(frame.drop(columns="Max"), found.inputs)


def test_what_is_declared_beats_a_guess_and_guesses_need_evidence(read):
    codes = RNG.choice([96514, 66786, 10115, 80331], 120)
    prices = np.cumsum(RNG.integers(1, 900, 120))
    frame = FRAME.assign(postcode=codes, amount_paid=RNG.permutation(prices), price=prices)
    columns = read(frame).columns
    assert (
        "one-hot" in columns["postcode"] and columns["amount_paid"] == columns["price"] == "number"
    )
    assert read(frame, types={"postcode": "number"}).columns["postcode"] == "number"
    typed = prepare(DataSpec(label="label"), frame.assign(place=codes.astype(str))).columns
    assert "one-hot" in typed["place"] and typed["postcode"] == "number"

    headerless = frame[["amount_paid", "a", "label"]].to_csv(index=False, header=False)
    assert "like an id" in read(headerless).columns["column_1"]
    grouped = read(FRAME.assign(a=["1.250", "2.500", "980"] * 40), decimal="comma", ignore=("b",))
    assert set(grouped.dataset.x[:, 0]) == {1250, 2500, 980}


def test_an_error_cell_is_a_gap_and_a_hidden_sheet_is_passed_over(read, tmp_path):
    with_gap = FRAME.astype(object).replace(FRAME.a[3], None)
    assert read(with_gap.fillna("#DIV/0!")).dataset.digest == read(with_gap).dataset.digest
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Data", index=False)
        pd.concat([FRAME] * 2).to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    found = prepare(DataSpec(str(tmp_path / "book.xlsx")))
    assert len(found.dataset.y) == 120 and "`Data`, not `Old`" in found.notes[0]


def test_a_date_gives_its_hour_weekday_and_month(read):
    times = pd.Timestamp("2022-01-03") + pd.to_timedelta(RNG.integers(20_000, size=120), "h")
    found = read(FRAME[["label"]].assign(at=times))
    assert found.columns["at"] == "date, as days, hour, weekday, month"
    x = found.dataset.x
    np.testing.assert_allclose(x[:, 1], np.sin(2 * np.pi * times.hour / 24), atol=1e-4)
    assert len(np.unique(x[:, 3:5].round(3), axis=0)) == 7


def test_a_series_of_sensors_is_no_picture(mnist):
    series = RNG.normal(size=(120, 30, 9)) * 10.0 ** np.arange(9)
    assert prepare(DataSpec(), (series, FRAME.label.to_numpy(str))).dataset.inputs.image is None
    floats = mnist[0].x[:300] / 255, mnist[0].labels[:300]
    assert prepare(DataSpec(), floats).dataset.inputs.image == [28, 28, 1]


def folder_of(path, save):
    for index in range(12):
        (path / "ab"[index % 2]).mkdir(exist_ok=True)
        save(path / "ab"[index % 2] / f"{index:02d}", index)
    return prepare(DataSpec(str(path)))


@pytest.mark.parametrize(
    ("dtype", "top", "suffix"), [(np.uint16, 4095, ".png"), (np.float32, 1, ".tif")]
)
def test_deep_pictures_keep_their_contrast_on_one_scale(tmp_path, dtype, top, suffix):
    def save(path, index):
        pixels = np.linspace(0, top if index % 2 else top / 2, 64).reshape(8, 8)
        Image.fromarray(pixels.astype(dtype)).save(path.with_suffix(suffix))

    data = folder_of(tmp_path, save).dataset
    assert data.x[data.y == 0].max() in (127, 128) and data.x[data.y == 1].max() == 255


def test_portrait_photos_keep_their_shape_and_other_files_are_noted(tmp_path):
    def save(path, index):
        exif = Image.Exif()
        exif[274] = 6  # turned by a quarter
        pixels = RNG.integers(256, size=(10, 20), dtype=np.uint8)
        Image.fromarray(pixels).save(path.with_suffix(".jpg"), exif=exif)
        path.with_suffix(".heic").touch()

    found = folder_of(tmp_path, save)
    assert found.dataset.inputs.image == [20, 10, 1] and "00.heic, and 11 more" in str(found.notes)


def test_emnist_is_turned_upright(tmp_path, mnist):
    x, y = mnist[0].x[:300], mnist[0].labels[:300]
    for name, array in (("images-idx3", x.swapaxes(1, 2)), ("labels-idx1", y)):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (tmp_path / f"emnist-digits-train-{name}-ubyte").write_bytes(header + array.tobytes())
    np.testing.assert_array_equal(prepare(DataSpec(str(tmp_path))).dataset.x[..., 0], x)
    assert (prepare(DataSpec(str(tmp_path), transposed=False)).dataset.x[..., 0] != x).any()


def test_too_many_columns_are_refused(read):
    with pytest.raises(InputError, match="100,001 columns"):
        read(("1," * 100_000 + "1\n") * 3)


@pytest.mark.parametrize(
    ("ending", "last", "is_fast"),
    [
        ("\n", "1,2,3", True),
        ("\r\n", "1,2,255", True),
        ("\n", "1,2,3\n\n", True),
        ("\n", "1,2,007", False),
        ("\n", "1,2,256", False),
        ("\n", "1,,3", False),
        ("\n", "1,,03", False),
        ("\n", "1,2,1000", False),
        ("\n", "1,2,-3", False),
        ("\n", "\n1,2,3", False),
        ("\n", "cat,2,3", False),
    ],
)
def test_a_large_file_of_bytes_reads_as_a_small_one_does(
    tmp_path, monkeypatch, ending, last, is_fast
):
    rows = [f"{n % 3},{n},{255 - n}" for n in range(200)]
    (path := tmp_path / "pixels.csv").write_bytes(
        ending.join(["Pixels", "a,b,c", *rows, last, ""]).encode()
    )
    slow = table_files.read(path)
    monkeypatch.setattr(table_files, "LARGE_BYTES", 0)
    monkeypatch.setattr(table_files, "HEAD_BYTES", 300)
    assert bool(table_files._read_bytes(path)) == is_fast
    found = table_files.read(path)
    assert list(found.rows) == list(slow.rows)
    for ours, theirs in zip(found.columns, slow.columns, strict=True):
        assert ours.name == theirs.name and ours.values.equals(theirs.values)


CELLS = st.integers(0, 255).map(str) | st.text("0129,;-. \n", max_size=4)


@settings(max_examples=400)
@given(st.lists(st.lists(CELLS, min_size=2, max_size=3), min_size=1, max_size=3))
def test_bytes_are_parsed_if_and_only_if_each_cell_is_a_plain_one(cells):
    text = "".join(",".join(row) + "\n" for row in cells)
    rows = [line.split(",") for line in text[:-1].split("\n")]
    plain = {str(number) for number in range(256)}
    is_plain = all(len(row) == 2 and set(row) <= plain for row in rows)
    found = byte_tables._parse(text.encode(), 2, ord(","))
    assert (found is not None) == is_plain
    assert found is None or found.astype(str).tolist() == rows
