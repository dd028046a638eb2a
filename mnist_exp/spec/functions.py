"""A function that was passed from Python, as code that workers can load and the store can keep."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mnist_exp.errors import InputError
from mnist_exp.portable.own_code import Code, Module
from mnist_exp.spec.code import FROM_PYTHON

PLAIN = (bool, int, float, type(None))  # not text, which may be a password


def as_code(function: Callable[..., Any], key: str) -> Code:
    if not callable(function):
        raise InputError(f"`{key}` must be a function, or text such as net.py:build.")
    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:  # each object that refuses does so in its own way
        raise InputError(
            f"`{key}` cannot be sent to the workers ({error}). Open files and connections inside "
            "the function."
        ) from None
    name = getattr(function, "__name__", "")
    name = name if name.isidentifier() else key
    source = "\n\n".join(dict.fromkeys(_definitions(name, function, set()))) + "\n"
    return Code(FROM_PYTHON, name, (Module(f"own_{name}", f"{name}.py", source),), pickled=pickled)


def _definitions(name: str, value: Any, seen: set[int]) -> Iterator[str]:
    """The source of a value and of all that it names: what tells a change, and what is logged."""
    if isinstance(value, ModuleType):
        is_renamed = value.__name__ != name
        yield f"import {value.__name__}" + (f" as {name}" if is_renamed else "")
    elif _is_plain(value):
        yield f"{name} = {value!r}"
    elif isinstance(value, functools.partial):
        for key, given in (*enumerate(value.args), *value.keywords.items()):
            yield from _definitions(f"{name}_{key}", given, seen)
        yield from _definitions(getattr(value.func, "__name__", name), value.func, seen)
    elif not isinstance(value, FunctionType | type):
        yield f"{name} = ...  # a {type(value).__name__} of the caller's"
    elif seen and value.__module__ != "__main__" and "<locals>" not in value.__qualname__:
        yield f"from {value.__module__} import {value.__name__} as {name}"
    elif id(value) not in seen:
        seen.add(id(value))
        functions = vars(value).values() if isinstance(value, type) else [value]
        for function in (each for each in functions if isinstance(each, FunctionType)):
            for other, named in _named_by(function).items():
                yield from _definitions(other, named, seen)
        yield _source(name, value)


def _is_plain(value: Any) -> bool:
    is_short_list = type(value) in (tuple, list) and len(value) <= 100
    return type(value) in PLAIN or (is_short_list and all(type(each) in PLAIN for each in value))


def _named_by(function: FunctionType) -> dict[str, Any]:
    def names(code: CodeType) -> Iterator[str]:
        yield from code.co_names
        for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
            yield from names(inner)

    scope = function.__globals__
    found = {name: scope[name] for name in names(function.__code__) if name in scope}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return found | {name: cell.cell_contents for name, cell in cells if name != "__class__"}


def _source(name: str, value: FunctionType | type) -> str:
    try:
        return textwrap.dedent(inspect.getsource(value)).rstrip()
    except (OSError, TypeError):  # typed at a prompt, or a notebook's class: only bytecode is left
        functions = vars(value).values() if isinstance(value, type) else [value]
        codes = [_bytecode(each.__code__) for each in functions if isinstance(each, FunctionType)]
        return f"{name} = {str(codes)!r}  # its source was not to be had"


def _bytecode(code: CodeType) -> list[Any]:
    constants = [_bytecode(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
