"""The user's cache: downloads, and what takes long to make and always comes out the same."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mnist_exp.files import write_atomically


def folder() -> Path:
    from pooch import os_cache

    return Path(os.environ.get("MNIST_EXP_CACHE") or os_cache("mnist-exp"))


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """`name` must tell all that the content depends on."""
    path = folder() / f"{name}.zlib"
    with suppress(OSError, zlib.error):  # zlib's checksum tells a damaged file
        return zlib.decompress(path.read_bytes())
    content = make()
    with suppress(OSError):  # a read-only home only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, zlib.compress(content))
    return content
