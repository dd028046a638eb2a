"""Named sets that do not ship with the package. pooch checks each file before it keeps it."""

import gzip
import hashlib
import os
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

from mnist_exp import cache
from mnist_exp.errors import Error

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


@dataclass(frozen=True)
class NamedSet:
    url: str
    md5: tuple[str, ...]  # of FILES, as their makers publish them
    unpacked_md5: tuple[str, ...] = ()  # lets in a copy that was gzipped anew, such as Debian's


SETS = {
    "fashion-mnist": NamedSet(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        (
            "f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "9018921c3c673c538a1fc5bad174d6f9",
            "8181f5470baa50b63fa0f6fddb340f0a",
            "15d484375f8d13e6eb1aabb0c3f46965",
        ),
    ),
    "kmnist": NamedSet(
        "https://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        (
            "bdb82020997e1d708af4cf47b453dcf7",
            "e144d726b3acfaa3e44228e80efcd344",
            "5c965bf0a639b31b8f53240b1b52f4d7",
            "7320c461ea6c1c855c0b718fb2a4b134",
        ),
    ),
}


def fetch(name: str) -> Path:
    """The folder with the set's four files."""
    named, folder = SETS[name], cache.folder() / name
    mirror = os.environ.get("MNIST_EXP_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/" if mirror else named.url
    for index, file in enumerate(FILES):
        if _is_genuine(folder / file, named, index):
            continue
        try:
            _download(url + file, folder / file, named, index)
        except (OSError, ValueError) as error:
            cause = str(error) if isinstance(error, ValueError) else type(error).__name__
            raise Error(
                f"Could not download {name} ({cause}). Try again, or fetch {', '.join(FILES)} "
                f"from {named.url} and put them in {folder}."
            ) from None
    return folder


def _download(url: str, path: Path, named: NamedSet, index: int) -> None:
    import pooch

    # The bar is tqdm's, which Optuna installs.
    http = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=20, chunk_size=2**16)

    # pooch downloads to a temporary file, and moves it into place only if this returns.
    def checked(url: str, output: str, owner: object) -> None:
        http(url, output, owner)
        if not _is_genuine(Path(output), named, index):
            raise ValueError(f"what came for {path.name} has the wrong checksum")

    path.unlink(missing_ok=True)
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")  # its messages hold the URL, and so any password of a mirror
    try:
        pooch.retrieve(url, None, path.name, path.parent, downloader=checked)
    finally:
        logger.setLevel(level)


def _is_genuine(path: Path, named: NamedSet, index: int) -> bool:
    def md5(content: bytes) -> str:
        return hashlib.md5(content, usedforsecurity=False).hexdigest()

    try:
        if md5(path.read_bytes()) == named.md5[index]:
            return True
        with gzip.open(path) as file:
            return md5(file.read(2**26)) in named.unpacked_md5[index : index + 1]
    except (OSError, EOFError, zlib.error):
        return False
