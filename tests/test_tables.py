import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from mnist_exp import InputError
from mnist_exp.data import unlabelled
from mnist_exp.data.prepare import prepare
from mnist_exp.portable.predictor import DateColumn
from mnist_exp.spec.sweep import DataSpec
from tests.tables import customers

FRAME = customers()
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="churn.csv", **keys):
        path = tmp_path / name
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return prepare(DataSpec(str(path), **keys))

    return read


def respelled(dates="%Y-%m-%d", **columns):
    return FRAME.assign(joined=pd.to_datetime(FRAME.joined).dt.strftime(dates), **columns)


def changed(row, column, value):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return frame.to_csv(index=False)


def test_each_kind_of_column(read):
    prepared = read(CLEAN, folds=1)
    columns = {column.name: column for column in prepared.dataset.inputs.columns}
    assert list(columns) == ["age", "spend", "plan", "joined", "active"]
    assert (prepared.dataset.inputs.label, prepared.dataset.inputs.id) == ("churn", "customer_id")
    assert sorted(columns["plan"].values) == ["basic", "café", "pro plus"]
    assert (type(columns["joined"]), columns["spend"].flag) == (DateColumn, True)
    assert any("customer_id" in note for note in prepared.notes)

    data = prepared.dataset
    spend, is_gap = data.x[data.splits.train, 1], data.x[data.splits.train, 2] == 1
    assert spend[is_gap] == pytest.approx(np.median(spend[~is_gap]))  # of the training rows alone
    assert [len(rows) for rows in data.splits.parts().values()] == [194, 22, 24]
    for rows in (data.splits.validation, data.splits.test):
        assert data.y[rows].mean() == pytest.approx((FRAME.churn == "yes").mean(), abs=0.03)


SAME = {
    "semicolons": respelled("%d.%m.%Y").to_csv(index=False, sep=";", decimal=","),
    "quoted commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "title": "Customers, all regions\nExported on Monday\n\n" + CLEAN,
    "padded title": "Customers,,,,,,,\n,,,,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n,,,,,,,\n  \n", 3) + "\n\n",
    "spaces": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": FRAME.to_csv(),
    "r index": FRAME.to_csv(index_label=False),
    "letter case": CLEAN.replace("basic", "BASIC", 9)
    .replace("yes", "Yes ", 9)
    .replace("churn", "Churn"),
    "unicode forms": CLEAN.replace("café", "cafe\u0301", 5).replace("basic", "basic.", 2),
    "gap words": FRAME.to_csv(index=False, na_rep="N/A"),
    "american dates": respelled("%m/%d/%Y").to_csv(index=False),
    "british dates": respelled("%d/%m/%y").to_csv(index=False),
    "month names": respelled("%b %d, %Y").to_csv(index=False),
    "money": respelled(spend=FRAME.spend.map("${:,.2f}".format, "ignore")).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, form):
    assert read(SAME[form]).dataset.digest == read(CLEAN).dataset.digest


def test_other_formats_read_as_the_csv(read):
    typed = FRAME.assign(joined=pd.to_datetime(FRAME.joined))
    files = {
        "churn.parquet": typed.set_axis(typed.index * 3 % 241).to_parquet,
        "churn.xlsx": lambda path: typed.to_excel(path, startrow=2, startcol=1, index=False),
        "churn.csv.gz": gzip.compress(CLEAN.encode()),
    }
    assert {read(content, name).dataset.digest for name, content in files.items()} == {
        read(CLEAN).dataset.digest
    }


@pytest.mark.parametrize(
    "counter", [np.arange(240), np.arange(240) * 7 + 1000, np.arange(240)[::-1]]
)
def test_a_row_counter_of_any_name_is_no_feature(read, counter):
    content = FRAME.assign(position=counter).to_csv(index=False)
    assert read(content).dataset.digest == read(CLEAN).dataset.digest
    assert "position" in str(read(content).notes)
    assert read(content, id="none").columns["position"] == "number"


@pytest.mark.parametrize(
    ("content", "keys", "parts"),
    [
        (changed(7, "age", "forty"), {}, ["row 9", "`age`", "`forty`"]),
        ("Title\n\n" + changed(7, "spend", "inf"), {}, ["row 11", "`spend`"]),
        (changed(3, "churn", "maybe"), {}, ["`maybe`", "row 5", "too few"]),
        (changed(5, "joined", "2021-13-45"), {}, ["row 7", "not a date"]),
        (CLEAN.replace("basic", "ba,sic", 1), {}, ["has 9 cells", "quotes"]),
        (CLEAN.replace("age", "plan"), {}, ["2 columns are named `plan`"]),
        (CLEAN.replace("churn", "left"), {}, ["which column", "`plan`", "`left`"]),
        (CLEAN, {"label": "chrun"}, ["Did you mean `churn`"]),
        (
            FRAME.dropna().to_csv(index=False),
            {"label": "spend", "task": "classification"},
            ["too many classes"],
        ),
        (
            FRAME.assign(joined=["01/02/2024", "03/04/2024"] * 120).to_csv(),
            {},
            ["day or the month"],
        ),
        (
            FRAME.assign(spend=["1,250", "980"] * 120).to_csv(sep=";"),
            {},
            ["`1,250`", "data.decimal"],
        ),
        (CLEAN.partition("\n")[0], {}, ["no rows"]),
        ("", {}, ["empty"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_what_is_wrong_is_named(read, content, keys, parts):
    with pytest.raises(InputError) as error:
        read(content, **keys)
    for part in ["churn.csv", *parts]:
        assert part in str(error.value)


def test_a_test_file_is_matched_by_name(read, tmp_path):
    test = tmp_path / "test.csv"
    FRAME.to_csv(test, index=False)
    expected = read(CLEAN, test=str(test)).dataset.digest
    FRAME[FRAME.columns[::-1]].rename(columns=str.upper).to_csv(test, sep=";", decimal=",")
    assert read(CLEAN, test=str(test)).dataset.digest == expected
    for column, message in (("age", "lacks 1 .*: age"), ("churn", "has no column `churn`")):
        FRAME.drop(columns=column).to_csv(test, index=False)
        with pytest.raises(InputError, match=message):
            read(CLEAN, test=str(test))


def test_labels_may_start_anywhere_and_recurring_categories_are_kept(read):
    frame = pd.DataFrame({"town": [f"t{n % 70}" for n in range(700)], "label": [10, 2, 7, 2] * 175})
    inputs = read(frame.to_csv(index=False)).dataset.inputs
    assert (inputs.classes, len(inputs.columns[0].values)) == (["2", "7", "10"], 70)


@pytest.mark.parametrize("header", [True, False])
def test_mnist_as_csv_reads_as_the_images(read, mnist, header):
    x, y = mnist[0].x[:700], mnist[0].labels[:700]
    frame = pd.DataFrame(x.reshape(700, -1)).add_prefix("pixel")
    frame.insert(0, "label", y)
    prepared = read(frame.to_csv(index=False, header=header), "digits.csv")
    assert prepared.dataset.inputs.image == [28, 28, 1]
    assert prepared.dataset.digest == prepare(DataSpec(), (x, y)).dataset.digest


def test_new_rows_get_the_preprocessing_of_training(read, tmp_path):
    test = tmp_path / "test.csv"
    FRAME.to_csv(test, index=False)
    prepared = read(CLEAN, test=str(test))
    new = FRAME.iloc[:2, ::-1].drop(columns="churn").assign(plan=[FRAME.plan[0], "unheard of"])
    new.to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    batch = unlabelled.read([tmp_path / "new.csv"], prepared.dataset.inputs)
    expected = prepared.dataset.x[prepared.dataset.splits.test[:2]]
    expected[1, 3:6] = prepared.dataset.inputs.columns[2].shares
    np.testing.assert_array_equal(batch.x, expected)
    assert batch.ids == list(FRAME.customer_id[:2])


def test_a_gap_in_new_rows_is_filled_even_where_training_had_none(read, tmp_path):
    prepared = read(CLEAN)
    FRAME.head(3).assign(age=[30, None, 40]).to_csv(tmp_path / "new.csv", index=False)
    ages = unlabelled.read([tmp_path / "new.csv"], prepared.dataset.inputs).x[:, 0]
    assert ages == pytest.approx(
        [30, np.median(prepared.dataset.x[prepared.dataset.splits.train, 0]), 40], abs=0.5
    )


def test_an_archive_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("mnist_exp.data.table_files.MAX_SHEET_BYTES", 10**5)

    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/worksheets/sheet1.xml", bytes(10**6))

    with pytest.raises(InputError, match="the limit"):
        read(write, "big.xlsx")
