"""Which module may import which library. docs/architecture.md gives the reasons."""

import ast
import sys

import pytest

from tests.support import ROOT, python

ANYWHERE = {"mnist_exp", "numpy", "msgspec", *sys.stdlib_module_names}
HOMES = {
    "tensorflow": ("training/graph", "training/leg", "training/maths"),
    "keras": ("training/keras_model", "portable/serving"),
    "optuna": ("search/sampler", "search/study", "api"),
    "distributed": ("search/cluster", "api"),
    "mlflow": ("tracking/",),
    "sqlalchemy": ("tracking/",),
    "matplotlib": ("report/",),
    "jinja2": ("report/page",),
    "pandas": ("data/", "portable/", "report/", "api"),
    "PIL": ("data/", "report/"),
    "pooch": ("data/downloads",),
    **dict.fromkeys(("duckdb", "pyarrow", "python_calamine"), ("data/table_files",)),
    "charset_normalizer": ("text",),
    "yaml": ("spec/",),
    "filelock": ("store/",),
    **dict.fromkeys(("typer", "rich"), ("cli/",)),
    **dict.fromkeys(("loky", "psutil", "platformdirs"), ("machine",)),
}
PACKAGE = ROOT / "mnist_exp"
MODULES = {str(path.relative_to(PACKAGE)): path for path in sorted(PACKAGE.rglob("*.py"))}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_each_library_is_imported_only_where_it_belongs():
    strays = [
        (module, library)
        for module, path in MODULES.items()
        for library in set(imports(path)) - ANYWHERE
        if not module.startswith(HOMES.get(library, ()))
    ]
    assert strays == []


def test_the_portable_code_stands_alone():
    portable = [path for module, path in MODULES.items() if module.startswith("portable/")]
    assert portable and not {"mnist_exp", "msgspec"} & {
        n for path in portable for n in imports(path)
    }


@pytest.mark.parametrize(
    "words", ["--help", "list", "status sweep", "export sweep", "sweep quickstart --trials 0"]
)
def test_quick_commands_import_nothing_heavy(digits, tmp_path, words):
    script = """
import json, sys
from mnist_exp.cli import main
try:
    main()
except SystemExit:
    print(json.dumps(sorted({name.partition(".")[0] for name in sys.modules})))
"""
    loaded = python(script, tmp_path, *words.split(), env={"MNIST_EXP_STORE": str(digits.store)})
    assert not {"tensorflow", "mlflow", "optuna", "pandas", "matplotlib", "numpy"} & set(loaded)
