"""YAML as a tree of text that remembers its lines.

Scalars stay text, and the rule of their key gives them a type. So `1e-4` is a number where one is
wanted, and a column called `no` or `2024` is a name.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from mnist_exp.errors import FileError, InputError, suggest
from mnist_exp.text import decode

MAX_BYTES = 1_000_000
MAX_DEPTH = 16
MAX_VALUES = 50_000
NULLS = ("", "~", "null", "Null", "NULL")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    place: str
    key: str = ""
    spelling: str = ""  # of the key's last part, which is otherwise in lower case
    is_quoted: bool = False  # then it is text, whatever it looks like

    def error(self, message: str) -> InputError:
        subject = f"`{self.key}`: " if self.key else ""
        return FileError(f"{self.place}: {subject}{message}", self.key)

    def expected(self, wanted: str, remedy: str = "") -> InputError:
        if isinstance(self.value, str):
            found = f"`{self.value[:60]}`"
        else:
            found = {"list": "a list", "dict": "a mapping"}.get(
                type(self.value).__name__, "nothing"
            )
        return self.error(f"must be {wanted}, found {found}. {remedy}".strip())

    def text(self, wanted: str = "text", remedy: str = "") -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.expected(wanted, remedy)
        return self.value.strip()

    def items(self, wanted: str = "a list, such as [a, b]") -> "list[Node]":
        if not isinstance(self.value, list):
            raise self.expected(wanted)
        return self.value

    def mapping(self) -> "dict[str, Node]":
        if not isinstance(self.value, dict):
            raise self.expected("`key: value` pairs", "Put a space after each colon.")
        return self.value

    def fields(
        self, known: Collection[str], hints: Mapping[str, str] | None = None
    ) -> "dict[str, Node]":
        """The mapping, with every key checked. `hints` answers other tools' spellings."""
        fields = self.mapping()
        for key, child in fields.items():
            if key not in known:
                hint = (hints or {}).get(key) or suggest(key, known)
                raise child.error(f"unknown key. {hint}")
        return fields


class _Builder:
    """Builds the tree from parser events, so that limits bite before the whole file is read."""

    def __init__(self, events: Iterator[Any], source: str, numbered: bool) -> None:
        self.events = events
        self.source = source
        self.numbered = numbered
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.count = 0

    def place(self, event: Any) -> str:
        return f"{self.source}, line {event.start_mark.line + 1}" if self.numbered else self.source

    def node(self, event: Any, key: str, depth: int) -> Node:
        here = Node(None, self.place(event), key)
        before = self.count
        self.count += 1
        if depth > MAX_DEPTH:
            raise InputError(f"{here.place}: nested over {MAX_DEPTH} deep. Check the brackets.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise here.error(f"`*{event.anchor}` has no anchor above it. Put text in quotes.")
            node, size = self.anchors[str(event.anchor)]
            node = replace(node, place=here.place, key=key)
            self.count += size
        elif isinstance(event, yaml.ScalarEvent):
            is_null = event.value in NULLS and not event.style
            node = (
                here if is_null else replace(here, value=event.value, is_quoted=bool(event.style))
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            node = replace(here, value=[self.node(e, key, depth + 1) for e in self.children()])
        else:
            node = replace(here, value=self.pairs(key, depth))
        if self.count > MAX_VALUES:
            raise here.error(f"the file holds over {MAX_VALUES:,} values. Use ranges, not lists.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = node, self.count - before
        return node

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def pairs(self, parent: str, depth: int) -> dict[str, Node]:
        pairs: dict[str, Node] = {}
        for event in self.children():
            label = self.node(event, parent, depth + 1)
            name = label.text("a name as key").lower()
            child = self.node(next(self.events), f"{parent}.{name}".lstrip("."), depth + 1)
            child = replace(child, place=label.place, spelling=label.text())
            if name in pairs:
                raise child.error(f"repeated key (first at {pairs[name].place}). Keep one.")
            pairs[name] = child
        return pairs


def parse(text: str, source: str, key: str = "", numbered: bool = True) -> Node:
    events = iter(yaml.parse(text, Loader=yaml.CSafeLoader))
    builder = _Builder(events, source, numbered)
    documents = []
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                documents.append(builder.node(event, key, 0))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark and numbered else ""
        opened = error.context_mark
        context = f" ({error.context}, from line {opened.line + 1})" if opened else ""
        remedy = "Close each bracket and quote, and indent with spaces, not tabs."
        if "\xa0" in text:  # pasted from a web page, and invisible
            first = text.partition("\xa0")[0].count("\n") + 1
            remedy += f" Retype the no-break spaces as plain ones; the first is on line {first}."
        raise InputError(
            f"{source}{line}: not valid YAML: {error.problem}{context}. {remedy}"
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source}: holds control characters. Save it as plain text.") from None
    documents = [document for document in documents if document.value is not None]
    if len(documents) > 1:
        raise documents[1].error("a second YAML document starts here. Keep one sweep per file.")
    return documents[0] if documents else Node(None, source, key)


def read(path: Path) -> Node:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path}: over {MAX_BYTES:,} bytes, the limit of a sweep file. "
            "If this is your data, pass it with --data."
        )
    return parse(decode(content, path), str(path))


def from_python(value: object, source: str, key: str = "", depth: int = 0) -> Node:
    here = Node(None, source, key)
    if depth > MAX_DEPTH:
        raise InputError(f"{source}: nested over {MAX_DEPTH} deep. Does it contain itself?")
    if isinstance(value, Mapping):
        pairs = {}
        for spelling, child in ((str(name), child) for name, child in value.items()):
            name = spelling.lower()
            node = from_python(child, source, f"{key}.{name}".lstrip("."), depth + 1)
            pairs[name] = replace(node, spelling=spelling)
        return replace(here, value=pairs)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return replace(here, value=[from_python(item, source, key, depth + 1) for item in value])
    return (
        here if value is None else replace(here, value=str(value), is_quoted=isinstance(value, str))
    )


def to_python(node: Node) -> Any:
    """Plain lists and dicts, with every scalar as text."""
    if isinstance(node.value, dict):
        return {key: to_python(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [to_python(child) for child in node.value]
    return node.value


def with_value(root: Node, path: Sequence[str], value: Node) -> Node:
    """A copy of `root` in which the key at `path` holds `value`."""
    if not path:
        return value
    pairs = dict(root.value) if isinstance(root.value, dict) else {}
    name = path[0].lower()
    old = pairs.get(name, Node(None, value.place, f"{root.key}.{name}".lstrip("."), path[0]))
    pairs[name] = replace(with_value(old, path[1:], value), spelling=old.spelling)
    return replace(root, value=pairs)


def without(root: Node, path: Sequence[str]) -> Node:
    """A copy of `root` that lacks the key at `path`."""
    pairs = dict(root.value) if isinstance(root.value, dict) else {}
    if path[0] in pairs and path[1:] and isinstance(pairs[path[0]].value, dict):
        pairs[path[0]] = without(pairs[path[0]], path[1:])
    else:
        pairs.pop(path[0], None)
    return replace(root, value=pairs)


class _Dumper(yaml.CSafeDumper):
    def represent_tuple(self, items: Sequence[Any]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(tuple, _Dumper.represent_tuple)
# So that the text "1e-4" is written in quotes: PyYAML does not know it for a number.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", NUMBER, list("+-.0123456789"))


def dump(content: Mapping[str, Any]) -> str:
    return yaml.dump(dict(content), Dumper=_Dumper, sort_keys=False, allow_unicode=True)
