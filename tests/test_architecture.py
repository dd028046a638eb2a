"""Which module may import which other, and which library. See docs/architecture.md."""

import ast
import sys
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT, python

ANYWHERE = {"mnist_exp", "numpy", "msgspec", *sys.stdlib_module_names}
HOMES = {
    "tensorflow": (
        "trainers/dense/",
        "trainers/tensors",
        "trainers/scaling",
        "trainers/keras_model/graph_loop",
    ),
    "keras": ("trainers/", "tasks/", "portable/serving", "portable/own_layers"),
    "cloudpickle": ("spec/functions",),
    "optuna": ("search/sampler", "search/nearby", "search/study", "search/importance", "api"),
    "distributed": ("workers/cluster", "api"),
    "mlflow": ("tracking/", "portable/serving"),
    "sqlalchemy": ("tracking/",),
    "sklearn": ("tasks/",),
    "matplotlib": ("report/",),
    "jinja2": ("report/page",),
    "pandas": ("data/", "portable/", "report/", "api"),
    "PIL": ("data/", "report/"),
    "h5py": ("trainers/numpy_network",),
    "pooch": ("data/downloads", "cache"),
    **dict.fromkeys(("pyarrow", "python_calamine"), ("data/table_files", "data/delimited")),
    "charset_normalizer": ("text",),
    "yaml": ("spec/",),
    "filelock": ("store/",),
    **dict.fromkeys(("typer", "rich"), ("cli/",)),
    **dict.fromkeys(("joblib", "psutil"), ("machine",)),
}
# Each may import only those on later lines.
LAYERS = [
    {"__main__", "__init__"},
    {"cli", "api"},
    {"commands"},
    {"tracking", "progress"},
    {"report"},
    {"exports"},
    {"search"},
    {"store", "workers"},
    {"trainers"},
    {"data"},
    {"tasks"},
    {"spec"},
    {"processes", "migration", "portable", "arrays", "seeds", "text", "cache"},
    {"errors", "machine", "files"},
]
PACKAGE = ROOT / "mnist_exp"
MODULES = {str(path.relative_to(PACKAGE)): path for path in sorted(PACKAGE.rglob("*.py"))}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def own_imports(module):
    """Our modules that it imports anywhere, inside functions too."""
    package = ["mnist_exp", *module.split("/")[:-1]]
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            source = [
                *(package if node.level else []),
                *filter(None, (node.module or "").split(".")),
            ]
            for alias in node.names if source[0] == "mnist_exp" else ():
                stems = "/".join([*source[1:], alias.name]), "/".join(source[1:])
                paths = (
                    (stem + end).lstrip("/") for stem in stems for end in (".py", "/__init__.py")
                )
                yield next(path for path in paths if path in MODULES)


def package_of(module):
    return module.partition("/")[0].removesuffix(".py")


def test_imports_run_one_way_through_the_layers():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    edges = {(module, other) for module in MODULES for other in own_imports(module)}
    assert ("commands/session.py", "tracking/publisher.py") in edges
    upward = [
        (module, other)
        for module, other in edges
        if package_of(module) != package_of(other)
        and depth[package_of(module)] >= depth[package_of(other)]
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(own_imports(module)) for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_the_architecture_page_shows_these_layers():
    page = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    shown = [set(line.partition("  ")[0].split(", ")) for line in page.strip().splitlines()]
    assert shown == LAYERS[1:]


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
    assert portable and "mnist_exp" not in {n for path in portable for n in imports(path)}


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("--help", 0),
        ("list", 0),
        ("status sweep", 0),
        ("export sweep", 0),
        ("sweep quickstart --trials 0", 2),
    ],
)
def test_quick_commands_import_nothing_heavy(digits, tmp_path, words, code):
    script = """
import json, sys
from mnist_exp.cli import main
try:
    main()
except SystemExit as end:
    print(json.dumps([end.code, sorted({name.partition(".")[0] for name in sys.modules})]))
"""
    env = {"MNIST_EXP_STORE": str(digits.store)}
    found, loaded = python(script, tmp_path, *words.split(), env=env)
    assert found == code
    assert not {"tensorflow", "mlflow", "optuna", "pandas", "matplotlib", "numpy"} & set(loaded)
