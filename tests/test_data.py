"""IDX files, arrays, pictures, downloads and the split."""

import gzip
import hashlib
import io
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mnist_exp import Error, InputError
from mnist_exp.data import downloads, splitting
from mnist_exp.data.prepare import prepare
from mnist_exp.spec.sweep import DataSpec
from tests.servers import http_server
from tests.support import ROOT, free_port, need

X = np.random.default_rng(0).integers(256, size=(60, 6, 9), dtype=np.uint8)
Y = np.repeat(np.array([1, 4, 9], np.uint8), 20)
EXPECTED = prepare(DataSpec(), ((X, Y), (X[::5], Y[::5]))).dataset.digest


def idx_bytes(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + array.tobytes()


def read(path):
    return prepare(DataSpec(str(path)))


def test_the_bundled_mnist_has_its_published_checksums():
    folder = ROOT / "mnist_exp/data/mnist"
    digests = [
        hashlib.md5(gzip.decompress(p.read_bytes())).hexdigest() for p in folder.glob("*.gz")
    ]
    assert len(digests) == 4
    assert all(digest in (folder / "README.md").read_text() for digest in digests)


@given(
    st.lists(st.integers(2, 60), min_size=2, max_size=8), st.floats(0.05, 0.5), st.integers(0, 9)
)
def test_a_split_is_stratified_and_loses_no_row(counts, share, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    size = round(share * len(y))
    rest, taken = splitting.take(y, np.arange(len(y)), size, np.random.default_rng(seed))
    assert sorted([*rest, *taken]) == list(range(len(y)))
    assert set(y[rest]) == set(y[taken]) == set(y)
    assert np.abs(np.bincount(y[taken]) - np.array(counts) * size / len(y)).max() <= 1


@pytest.mark.parametrize(
    ("pattern", "pack"),
    [("{}-{}-idx{}-ubyte.gz", gzip.compress), ("my-set-{}-{}.idx{}-ubyte", bytes)],
)
def test_idx_folders(tmp_path, pattern, pack):
    for part, step in (("train", 1), ("test", 5)):
        for role, array in (("images", X[::step]), ("labels", Y[::step])):
            (tmp_path / pattern.format(part, role, array.ndim)).write_bytes(pack(idx_bytes(array)))
    prepared = read(tmp_path)
    assert (prepared.dataset.digest, prepared.dataset.inputs.classes) == (EXPECTED, ["1", "4", "9"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(X)[:-5], "promises"),
        (idx_bytes(X, (2**31, 28, 28)), "the limit"),
        (gzip.compress(idx_bytes(X))[:-90], "not a whole IDX file"),
        (gzip.compress(idx_bytes(X) + bytes(10**6)), "promises"),
        (b"<html>Not found</html>", "not a whole IDX file"),
        (idx_bytes(X[:59]), "one label for each"),
    ],
    ids=["cut", "lying", "cut gzip", "overlong", "html", "count"],
)
def test_bad_idx_files(tmp_path, content, message):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx_bytes(Y))
    with pytest.raises(InputError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("y", [Y, Y.astype(float), Y[:, None], Y.astype(str), np.eye(3)[Y // 4]])
def test_npz_labels_in_any_form(tmp_path, y):
    np.savez(tmp_path / "a.npz", X_train=X.astype(float), y_train=y, x_test=X[::5], y_test=y[::5])
    assert read(tmp_path / "a.npz").dataset.digest == EXPECTED


def test_bad_npz_files(tmp_path):
    path = tmp_path / "a.npz"
    for arrays, message in (
        ({"x_train": X, "y_train": Y.astype(object)}, "pickled"),
        ({"images": X}, "has no `x_train`; found images"),
        ({"x_train": np.where(X[2, 0, 3] == X, np.nan, X), "y_train": Y}, "row .*NaN"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, :5], "y_test": Y}, "same shape"),
        ({"x_train": X, "y_train": Y, "x_test": X, "y_test": Y + 1}, "not in the training"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            read(path)
    for rows, message in ((10**6, "promises"), (10**12, "the limit")):
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": "u1", "fortran_order": False, "shape": (rows, 9)}
        )
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x_train.npy", header.getvalue())
        with pytest.raises(InputError, match=message):
            read(path)


def test_a_folder_of_pictures(tmp_path):
    for part, step in (("train", 1), ("test", 5)):
        for index in range(0, 60, step):
            folder = tmp_path / part / f"class {Y[index]}"
            folder.mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(X[index]).convert("RGB" if index % 2 else "L")
            picture.save(folder / f"{index:02d}.{'PNG' if index % 3 else 'png'}")
            (folder / ".DS_Store").touch()
    assert read(tmp_path).dataset.digest == EXPECTED
    (folder / "broken.jpg").write_text("not a picture")
    with pytest.raises(InputError, match=r"broken\.jpg: not a readable picture"):
        read(tmp_path)


@pytest.fixture
def fashion(tmp_path, monkeypatch):
    monkeypatch.setenv("MNIST_EXP_CACHE", str(tmp_path))
    folder = Path("/usr/share/datasets/fashion-mnist")
    need(folder.exists(), "Debian's dataset-fashion-mnist")
    return lambda request: (folder / request.path.rpartition("/")[2]).read_bytes()


def test_bad_downloads_never_reach_the_cache(fashion, tmp_path, monkeypatch):
    replies = {
        "cut": lambda request: (200, {"Content-Length": 10**7}, fashion(request)[:1000]),
        "page": lambda request: (200, {}, b"<html>Please log in</html>"),
        "missing": lambda request: (404, {}, b""),
    }
    for respond in replies.values():
        with http_server(respond) as address, pytest.raises(Error, match="Could not download"):
            monkeypatch.setenv("MNIST_EXP_MIRROR", address)
            downloads.fetch("fashion-mnist")
        assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_two_downloads_at_once_fill_the_cache_which_then_serves_offline(
    fashion, tmp_path, monkeypatch
):
    with http_server(lambda request: (200, {}, fashion(request))) as address:
        monkeypatch.setenv("MNIST_EXP_MIRROR", address)
        with ThreadPoolExecutor() as threads:
            folder, _ = threads.map(downloads.fetch, ["fashion-mnist"] * 2)
    assert sorted(path.name for path in folder.iterdir()) == sorted(downloads.FILES)
    monkeypatch.setenv("MNIST_EXP_MIRROR", f"http://127.0.0.1:{free_port()}")
    assert len(prepare(DataSpec("fashion-mnist")).dataset.splits.train) == 54_000
    with pytest.raises(Error) as error:
        downloads.fetch("kmnist")
    assert all(part in str(error.value) for part in (*downloads.FILES, str(tmp_path / "kmnist")))
