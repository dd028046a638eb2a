"""Find a sweep file, apply the options to it, and check every key."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mnist_exp import migration
from mnist_exp.errors import FileError, InputError, suggest
from mnist_exp.portable.own_code import Code
from mnist_exp.spec import code, document, ranges
from mnist_exp.spec.document import Node
from mnist_exp.spec.params import Params, aliases
from mnist_exp.spec.rules import FLAGS, Flag, Number, Word, read_duration
from mnist_exp.spec.space import Space, read_space, read_start
from mnist_exp.spec.sweep import (
    ARRAYS,
    CODE_KEYS,
    DENSE,
    FILE_FORMAT,
    KERAS,
    MAX_TRIALS,
    NAMED_DATA,
    NONE,
    OBJECTIVE,
    TABLES,
    Confirm,
    DataSpec,
    Goal,
    Spec,
    Threshold,
    ask_for_goal,
)

Source = str | os.PathLike[str] | Mapping[str, Any] | Node

MAX_NAME, MOST_ERRORS = 200, 20
SEED = Number(0, 2**32 - 1, whole=True)
KEYS = (
    *("name", "data", "trials", "seed", "params", "sampler", "pruner", "min_epochs", "metric"),
    *("confirm", "start_from", "timeout", "refit", "threshold", "expect", "format"),
    *("model", "objective", "device", "trial_timeout", "keep"),
)
HINTS = (
    dict.fromkeys(("parameters", "hyperparameters", "search_space", "space"), "Write `params`.")
    | dict.fromkeys(
        ("n_trials", "max_trials", "num_samples", "run_cap", "count"), "Write `trials`."
    )
    | dict.fromkeys(("method", "search_alg"), "Write `sampler`: tpe, random or grid.")
    | dict.fromkeys(("early_terminate", "scheduler"), "Write `pruner`: halving or none.")
    | {"direction": "Write `metric: {name: NAME, goal: minimize}`."}
    | dict.fromkeys(("program", "command"), "Name a function in it: `objective: fit.py:objective`.")
    | {"hypermodel": "Write `model: net.py:build`."}
    | dict.fromkeys(("study_name", "project"), "Write `name`.")
    | dict.fromkeys(DataSpec.__annotations__, "Move it under `data`.")
    | {"dataset": "Write `data`.", "workers": "Pass it as an option: --workers."}
)
SAMPLER = Word(("tpe", "random", "grid"), {"bayes": "tpe", "bayesian": "tpe"})
GOAL = Word(("maximize", "minimize"), {"max": "maximize", "min": "minimize"})
DEVICE = Word(("auto", "cpu", "gpu"), {"cuda": "gpu"})
PRUNER = Word(("halving", "none"), dict.fromkeys(("hyperband", "asha", "median"), "halving"))


def bundled() -> dict[str, Path]:
    """The sweep files that ship with the package, by name."""
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package; a checkout, beside it.
    folder = package / "sweeps" if (package / "sweeps").is_dir() else package.parent / "sweeps"
    return {path.stem: path for path in sorted(folder.rglob("*.yaml"))}


def load(
    source: Source,
    params: Mapping[str, Params],
    *,
    data: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Node] | None = None,
    function: Code | None = None,
) -> Spec:
    """`params` are each trainer's. `overrides` maps dotted keys to values that replace the file's.

    `function` is what the file's `model` or `objective` stands for, if that came from Python.
    """
    if isinstance(source, Node):
        root, stem, folder = source, "sweep", Path.cwd()
    elif isinstance(source, Mapping):
        root, stem, folder = document.from_python(source, "the mapping"), "sweep", Path.cwd()
    else:
        path = _find(source)
        root, stem, folder = document.read(path), path.stem, path.absolute().parent
    if root.value is None:
        raise root.error("the file is empty. `mnist-exp init` writes one to start from.")
    root = _with_data(_in_this_format(root), data)
    if data is not None and data != ARRAYS:
        stem = f"{stem}-{Path(data).resolve().stem}"
    for key, value in (overrides or {}).items():
        root = _override(root, key, value)
    return _with_all_errors(root, lambda each: _read(each, params, stem, folder, function))


def _with_all_errors(root: Node, read: Callable[[Node], Spec]) -> Spec:
    """After each error, the file is read again without the key that it is about."""
    problems: list[str] = []
    while True:
        try:
            spec = read(root)
        except FileError as error:
            problems.append(str(error))
            path = error.key.split(".")
            rest = document.without(root, path[: 2 if path[0] in ("params", "data") else 1])
            if rest != root and path[0] not in CODE_KEYS.values() and len(problems) < MOST_ERRORS:
                root = rest
                continue
        if not problems:
            return spec
        raise InputError("\n".join(problems))


def _in_this_format(root: Node) -> Node:
    fields = root.mapping()
    if "format" in fields and Number(1, 1e9, whole=True).read(fields["format"]) > FILE_FORMAT:
        raise fields["format"].error(
            f"the file is from a newer release; this one reads up to format {FILE_FORMAT}. "
            "Upgrade mnist-exp."
        )
    if migration.is_old_config(document.to_python(root)):
        given = fields["data"].mapping()
        for key, value in migration.DATA_SETTINGS.items():
            if key not in given:
                root = document.with_value(root, ["data", key], Node(str(value), root.place, key))
    return root


def is_data(source: Source) -> bool:
    """Whether a data path stands where a sweep file does."""
    if isinstance(source, Mapping | Node):
        return False
    path = Path(source).expanduser()
    if path.is_dir():
        return str(source).lower() not in bundled() or any(path.glob("*/"))
    is_named = str(source).lower().replace("_", "-") in NAMED_DATA and not path.exists()
    return is_named or path.name.lower().removesuffix(".gz").endswith((*TABLES, ".npz"))


def is_file(source: str | os.PathLike[str]) -> bool:
    """Whether it is a path or a bundled name, either of which outranks a stored sweep's."""
    return Path(source).expanduser().exists() or str(source).lower() in bundled()


def _find(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.exists() and not path.is_dir():
        return path
    known = bundled()
    if (name := str(source).lower()) in known:
        return known[name]
    raise InputError(
        f"{source}: no such file, bundled sweep or stored sweep. {suggest(name, known)}"
    )


def _with_data(root: Node, data: str | os.PathLike[str] | None) -> Node:
    """Spell `data` in its long form, with `--data` in place of the file's own."""
    node = root.mapping().get("data")
    if node is not None and not isinstance(node.value, dict):
        root = document.with_value(root, ["data"], replace(node, value={"train": node}))
    if data is None:
        return root
    fields = dict(root.mapping()["data"].mapping()) if node else {}
    if "train" in fields:
        fields.pop("test", None)  # it belongs to the data that is being replaced
    fields["train"] = Node(_locate(str(data), Path.cwd()), "--data")
    return document.with_value(root, ["data"], Node(fields, "--data", "data"))


def _override(root: Node, key: str, value: Node) -> Node:
    path = key.lower().split(".")
    if path == ["data"] and not isinstance(value.value, dict):
        path = ["data", "train"]
    if path == ["data", "train"] or (path == ["data", "test"] and not _is_test_size(value)):
        value = replace(value, value=_locate(value.text("a name or a path"), Path.cwd()))
    if path[0] in CODE_KEYS.values() and ".py:" in value.text():
        value = replace(value, value=str(Path(value.text()).expanduser().absolute()))
    root = document.with_value(root, key.split(".") if path[0] == "params" else path, value)
    other = {"params.epochs": "steps", "params.steps": "epochs"}.get(".".join(path))
    if other and "objective" not in root.mapping():
        root.mapping()["params"].mapping().pop(other, None)
    return root


def _is_test_size(node: Node) -> bool:
    text = node.text("a path, a share or `none`").lower()
    return text in (NONE, "false") or re.fullmatch(r"[\d.]+(e-\d+)?", text) is not None


def _locate(text: str, folder: Path) -> str:
    if text == ARRAYS:
        return text
    if (name := text.lower().replace("_", "-")) in NAMED_DATA:
        return name
    return str((folder / Path(text).expanduser()).resolve())


def _read(
    root: Node, params: Mapping[str, Params], stem: str, folder: Path, function: Code | None
) -> Spec:
    names = (*params[DENSE], *aliases(params[DENSE]))
    hints = dict.fromkeys(names, "Params go under `params`.") | HINTS
    if "keep" in root.fields(KEYS, hints):  # beside an `objective` it reads well as a key
        root = document.with_value(root, ["params", "keep"], root.mapping()["keep"])
    fields = {key: node for key, node in root.mapping().items() if node.value is not None}

    def node(key: str, default: str | None = None) -> Node:
        return fields.get(key, Node(default, root.place, key))

    trainer = _read_trainer(fields)
    space = read_space(node("params"), params[trainer], is_open=trainer != DENSE)
    metric, goal = _read_metric(fields["metric"], trainer) if "metric" in fields else (None, None)
    sampler = SAMPLER.read(node("sampler", "tpe"))
    starts = (
        fields["start_from"].items("a list of param mappings") if "start_from" in fields else []
    )
    # Trials of different lengths do not compare at a share of their length.
    lengths = set() if trainer == OBJECTIVE else {"epochs", "steps"}
    uneven = sampler == "grid" or lengths & set(space.swept)
    timeout = read_duration(node("timeout", "none"))
    trials = None if timeout else max(40, len(starts))
    if "trials" in fields:
        trials = Number(1, MAX_TRIALS, whole=True).read(fields["trials"])
    if sampler == "grid":
        points = _grid_size(space, node("sampler"))
        trials = min(points, trials) if trials and "trials" in fields else points
    expect = fields["expect"].mapping() if "expect" in fields else {}
    return Spec(
        name=_read_name(node("name", stem)),
        data=_read_data(fields["data"], folder) if "data" in fields else DataSpec(),
        space=space,
        trials=trials,
        seed=SEED.read(node("seed", "0")),
        sampler=sampler,
        pruner=PRUNER.read(node("pruner", "none" if uneven else "halving")),
        min_epochs=Number(0, 100_000).read(node("min_epochs", "0")),
        metric=metric,
        confirm=_read_confirm(node("confirm", "true")),
        start_from=tuple(read_start(start, space) for start in starts),
        timeout=timeout,
        refit=Flag().read(fields["refit"]) if "refit" in fields else None,
        threshold=_read_threshold(fields["threshold"]) if "threshold" in fields else None,
        is_exported="data_hash" in expect,
        folder=folder,
        expect=expect,
        trainer=trainer,
        code=None
        if trainer == DENSE
        else function or code.read(fields[CODE_KEYS[trainer]], folder),
        goal=goal,
        device=DEVICE.read(node("device", "auto")),
        trial_timeout=read_duration(node("trial_timeout", "none")),
        root=root,
    )


def _read_trainer(fields: Mapping[str, Node]) -> str:
    if "objective" not in fields:
        return KERAS if "model" in fields else DENSE
    if ":" not in str(fields["objective"].value) and fields["objective"].value != code.FROM_PYTHON:
        raise fields["objective"].expected(
            "a function, such as fit.py:objective", "To choose what ranks trials, write `metric`."
        )
    for key in ("model", "data", "refit", "threshold", "device"):
        if key in fields:
            raise fields[key].error(
                "does not go with `objective`, which reads its own data and trains its own model. "
                "Remove one of them."
            )
    return OBJECTIVE


def _read_metric(node: Node, trainer: str) -> tuple[str, Goal | None]:
    goal: Any = None
    if isinstance(node.value, dict):
        fields = node.fields(("name", "goal"), {"direction": "Write `goal`."})
        if fields.keys() != {"name", "goal"}:
            raise node.error("give both `name` and `goal`, as in {name: error, goal: minimize}.")
        node, goal = fields["name"], GOAL.read(fields["goal"])
    name = node.text("a metric's name")
    if trainer == OBJECTIVE and goal is None:
        raise ask_for_goal(node, name)
    return (name if trainer == OBJECTIVE else name.lower()), goal


def _read_name(node: Node) -> str:
    name = unicodedata.normalize("NFC", node.text("a name"))
    if len(name) > MAX_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise node.error(f"a name is one line of at most {MAX_NAME} characters. Shorten it.")
    return name


def _grid_size(space: Space, node: Node) -> int:
    for name, form in space.forms.items():
        if ranges.count(form) == float("inf"):
            raise node.error(f"a grid needs points; give `{name}` a `step` or `choices`.")
    if space.size() > MAX_TRIALS:
        raise node.error(f"the grid has over {MAX_TRIALS:,} points. Use fewer, or `sampler: tpe`.")
    return sum(1 for _ in islice(space.grid(), MAX_TRIALS))


def _read_confirm(node: Node) -> Confirm:
    if isinstance(node.value, dict):
        fields = node.fields(("top", "seeds"))
        return Confirm(**{key: Number(1, 100, whole=True).read(n) for key, n in fields.items()})
    wanted = "`false`, or a mapping such as {top: 3, seeds: 2}"
    if (word := node.text(wanted).lower()) not in FLAGS:
        raise node.expected(wanted)
    return Confirm(is_adaptive=True) if FLAGS[word] else Confirm(seeds=0)


def _read_threshold(node: Node) -> Threshold:
    share = Number(0, 1, open_low=True)
    if not isinstance(node.value, dict):
        return Threshold("probability", share.read(node))
    fields = node.fields(("precision", "recall"))
    if len(fields) != 1:
        raise node.error("give one of {precision: 0.8} and {recall: 0.9}, or a probability.")
    kind: Any = next(iter(fields))
    return Threshold(kind, share.read(fields[kind]))


def _read_data(node: Node, folder: Path) -> DataSpec:
    hints = {"target": "Write `label`.", "path": "Write `train`.", "drop": "Write `ignore`."}
    values: dict[str, Any] = {}
    for key, child in node.fields(DataSpec.__annotations__, hints).items():
        match key:
            case "test" if _is_test_size(child):
                is_none = child.text().lower() in (NONE, "false", "0")
                values[key] = NONE if is_none else Number(0, 0.9, open_low=True).read(child)
            case "train" | "test":
                values[key] = _locate(child.text("a name or a path"), folder)
            case "ignore":
                names = child.value if isinstance(child.value, list) else [child]
                values[key] = tuple(name.text("a column's name") for name in names)
            case "task":
                values[key] = Word(("classification", "regression")).read(child)
            case "folds":
                values[key] = Number(1, 20, whole=True).read(child)
            case "transposed":
                values[key] = Flag().read(child)
            case "white":
                values[key] = Number(0, 1e38, open_low=True).read(child)
            case "copies":
                values[key] = Word(("together", "apart")).read(child)
            case "group" | "time" if child.text("a column's name, or `none`").lower() == NONE:
                values[key] = NONE
            case "types":
                kind = Word(("number", "category", "date"), {"text": "category"})
                values[key] = {name: kind.read(each) for name, each in child.mapping().items()}
            case "missing":
                markers = child.value if isinstance(child.value, list) else [child]
                values[key] = tuple(each.text("a marker, such as -999") for each in markers)
            case "decimal":
                values[key] = Word(("point", "comma")).read(child)
            case "validation":
                size = Number(0, 1e9, open_low=True).read(child)
                if size >= 1 and not size.is_integer():
                    raise child.expected("a share below 1 or a whole count", "Try 0.1.")
                values[key] = size if size < 1 else int(size)
            case "split_seed":
                values[key] = SEED.read(child)
            case _:
                values[key] = child.text("a column's name")
    return DataSpec(**values)
