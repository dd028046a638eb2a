"""A user's function, with the source of its files as they were when the sweep was started.

It is imported from that source. So a worker needs no shared disk, and an edit in mid-sweep changes
no trial.
"""

import importlib
import importlib.abc
import importlib.util
import linecache
import pickle
import sys
from collections.abc import Callable
from functools import cache, reduce
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from msgspec import Struct


class Module(Struct, frozen=True):
    name: str
    file: str  # from the code's folder
    source: str


class Code(Struct, frozen=True):
    reference: str  # as a sweep file spells it
    function: str
    modules: tuple[Module, ...]  # the function's own, then those beside it that it imports
    folder: str = ""
    is_installed: bool = False  # then it is imported as any package is
    pickled: bytes = b""  # a function from a notebook or a script. The store never holds it.


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, code: Code) -> None:
        self.modules = {module.name: module for module in code.modules}
        self.folder = code.folder

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        location = f"{self.folder}/{self.modules[name].file}"
        inside = [location.rpartition("/")[0]] if location.endswith("/__init__.py") else None
        return importlib.util.spec_from_file_location(
            name, location, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        source, path = self.modules[module.__name__].source, str(module.__file__)
        linecache.cache[path] = len(source), None, source.splitlines(True), path  # for tracebacks
        exec(compile(source, path, "exec"), vars(module))


@cache
def load(code: Code) -> Callable[..., Any]:
    """This runs the user's code."""
    if code.pickled:
        return pickle.loads(code.pickled)
    if not code.is_installed:
        for module in code.modules:
            sys.modules.pop(module.name, None)
        sys.meta_path.insert(0, _Importer(code))
        sys.path.append(code.folder)
    home: Any = importlib.import_module(code.modules[0].name)
    return reduce(getattr, code.function.split("."), home)
