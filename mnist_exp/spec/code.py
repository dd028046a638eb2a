"""Find and read a user's code without running it."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from mnist_exp.portable.own_code import Code, Module
from mnist_exp.spec.document import Node

FROM_PYTHON = "<function>"  # stands in a file for a function that was passed from Python
MOST_BYTES = 2_000_000  # of all its files: each sweep's record holds them


def read(node: Node, folder: Path) -> Code:
    wanted = "a file or module and its function, such as net.py:build"
    if node.text(wanted) == FROM_PYTHON:
        raise node.error("this function came from Python. Pass it from there again.")
    home, _, function = (part.strip() for part in node.text().rpartition(":"))
    if not home or not all(map(str.isidentifier, function.split("."))):
        raise node.expected(wanted)
    if home.endswith(".py"):
        path = (folder / Path(home).expanduser()).resolve()
        if not path.is_file():
            raise node.error(f"{path}: no such file. The path is relative to the sweep file.")
        name = path.stem.replace(".", "_")
        name = f"own_{name}" if name in sys.stdlib_module_names else name
        main = _module(name, path, path.parent, node)
        return Code(
            f"{path}:{function}", function, _with_imports(main, path.parent, node), str(path.parent)
        )
    reference = f"{home}:{function}"
    for root in (folder, Path.cwd()):
        if _may_be_own(home) and (found := _find(home, root)):
            modules = _with_imports(_module(home, found, root, node), root, node)
            return Code(reference, function, modules, str(root))
    path = _installed(home, node)
    return Code(reference, function, (_module(home, path, path.parent, node),), is_installed=True)


def is_same(one: Code, other: Code) -> bool:
    """Comments, layout and the place of the files aside."""
    return one.function == other.function and _meanings(one) == _meanings(other)


def mentions(code: Code, name: str) -> bool:
    return any(f"{quote}{name}{quote}" in m.source for m in code.modules for quote in "'\"")


def _meanings(code: Code) -> list[str]:
    def meaning(source: str) -> str:
        try:
            return ast.dump(ast.parse(source))
        except SyntaxError:  # a lambda's line, from Python
            return source

    return [meaning(module.source) for module in code.modules]


def _installed(name: str, node: Node) -> Path:
    top, _, rest = name.partition(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None  # it imports nothing
    paths = [Path(spec.origin)] if spec and spec.origin and not rest else []
    if spec and rest:
        found = (_find(rest, Path(each)) for each in spec.submodule_search_locations or ())
        paths = list(filter(None, found))
    if not paths or paths[0].suffix != ".py":
        raise node.error(
            f"no module `{name}` is beside the sweep file, or installed. "
            f"For a file, write {name}.py."
        )
    return paths[0]


def _find(name: str, root: Path) -> Path | None:
    stem = root.joinpath(*name.split("."))
    paths = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
    return next((path for path in paths if path.is_file()), None)


def _module(name: str, path: Path, root: Path, node: Node) -> Module:
    if path.stat().st_size > MOST_BYTES:
        raise node.error(f"{path} has over {MOST_BYTES:,} bytes. Keep data in files of its own.")
    try:
        source = importlib.util.decode_source(path.read_bytes())
        ast.parse(source, str(path))
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise node.error(f"{path}{line} is not valid Python: {reason}. Mend it.") from None
    return Module(name, str(path.relative_to(root)), source)


def _with_imports(main: Module, root: Path, node: Node) -> tuple[Module, ...]:
    """And each module under `root` that it imports, directly or not."""
    found, waiting = {main.name: main}, [main]
    while waiting:
        for name in _imported(waiting.pop()):
            if name not in found and _may_be_own(name) and (path := _find(name, root)):
                found[name] = _module(name, path, root, node)
                waiting.append(found[name])
        if sum(len(module.source) for module in found.values()) > MOST_BYTES:
            raise node.error(
                f"it imports over {MOST_BYTES:,} bytes of code from {root}. "
                "Install that as a package."
            )
    for name in [parent for each in found for parent in _parents(each) if parent not in found]:
        found[name] = Module(name, f"{name.replace('.', '/')}/__init__.py", "")
    return tuple(found.values())


def _may_be_own(name: str) -> bool:
    """A worker has loaded the others already, whatever lies beside the user's file."""
    return name.partition(".")[0] not in (*sys.stdlib_module_names, "mnist_exp")


def _parents(name: str) -> list[str]:
    return [name[:index] for index, letter in enumerate(name) if letter == "."]


def _imported(module: Module) -> Iterator[str]:
    yield from _parents(module.name)
    package = Path(module.file).parent.parts
    for statement in ast.walk(ast.parse(module.source)):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base = package[: len(package) + 1 - statement.level] if statement.level else ()
            home = [*base, *filter(None, [statement.module])]
            yield from (".".join([*home, alias.name]) for alias in statement.names)
            yield from [".".join(home)] if home else []
