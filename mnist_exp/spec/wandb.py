"""A sweep file of Weights & Biases as one of ours, and what could not be carried over."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from mnist_exp.errors import InputError
from mnist_exp.spec import document, ranges
from mnist_exp.spec.document import Node
from mnist_exp.spec.params import Param, Params
from mnist_exp.spec.rules import Free, Sizes

SAMPLERS = {"bayes": "tpe", "random": "random", "grid": "grid"}
LINEAR = ("uniform", "int_uniform", "q_uniform")
OF_EXPONENTS = ("log_uniform", "q_log_uniform")  # their ends are natural logarithms
LOGARITHMIC = ("log_uniform_values", "q_log_uniform_values", *OF_EXPONENTS)
WIDTHS = ("fc_layer_size", "hidden_size", "layer_size", "hidden_dim", "hidden_layer_size")
METRIC_NAMES = {"loss": "log_loss", "acc": "accuracy", "auc": "roc_auc"}


class Conversion:
    def __init__(
        self, root: Node, params: Params, is_open: bool, metrics: list[str] | None
    ) -> None:
        """An open trainer takes params of any name. `metrics` are those that it can rank by."""
        self.params, self.is_open, self.metrics = params, is_open, metrics
        self.file: dict[str, Any] = {}
        self.left: list[str] = []  # each says what was not carried over, and why
        fields = root.mapping()
        if "parameters" not in fields:
            raise root.error("has no `parameters`, so it is no W&B sweep file. Check the path.")
        for key, node in fields.items():
            self._key(key, node)
        self.file.setdefault("pruner", "none")
        self.file["params"] = self.file.pop("params")

    def _key(self, key: str, node: Node) -> None:
        if key == "parameters":
            found = (self._param(name, each) for name, each in _flattened(node))
            self.file["params"] = dict(filter(None, found))
        elif key == "method" and node.text().lower() in SAMPLERS:
            self.file["sampler"] = SAMPLERS[node.text().lower()]
        elif key in ("name", "run_cap"):
            self.file["name" if key == "name" else "trials"] = Free().read(node)
        elif key == "metric":
            self._metric(node.mapping())
        elif key == "early_terminate":
            self.file["pruner"] = "halving"
            if first := node.mapping().get("min_iter"):
                self.file["min_epochs"] = Free().read(first)
            for other in node.mapping().keys() - {"type", "min_iter"}:
                self.left.append(
                    f"`early_terminate.{other}`: the rungs follow from each trial's length."
                )
        elif key in ("program", "command"):
            remedy = (
                "" if self.is_open else " To sweep your code, add --set objective=FILE.py:FUNCTION."
            )
            self.left.append(f"`{key}`: a function is called in place of a program.{remedy}")
        else:
            self.left.append(f"`{key}`: it has no counterpart.")

    def _metric(self, fields: Mapping[str, Node]) -> None:
        name = fields["name"].text() if "name" in fields else "value"
        goal = fields["goal"].text().lower() if "goal" in fields else "minimize"
        stem = name.lower().replace("/", "_").removeprefix("validation_").removeprefix("val_")
        ours = f"val_{METRIC_NAMES.get(stem, stem)}"
        if self.metrics is None:
            self.file["metric"] = {"name": name, "goal": goal}
        elif ours in self.metrics:
            self.file["metric"] = ours
        else:
            self.left.append(f"`metric`: `{name}` is none of {', '.join(self.metrics)}.")
        self.left += [
            f"`metric.{key}`: it has no counterpart." for key in fields.keys() - {"name", "goal"}
        ]

    def _param(self, name: str, node: Node) -> tuple[str, Any] | None:
        known = {word: p for p in self.params.values() for word in (p.name, *p.aliases)}
        known |= dict.fromkeys(WIDTHS, known["hidden_sizes"]) if "hidden_sizes" in known else {}
        param = (
            self.params.get(name.lower(), Param.own(name))
            if self.is_open
            else known.get(name.lower())
        )
        try:
            if param is None or (
                name.lower() != param.name and name.lower() in ("keep_prob", "layers", "n_layers")
            ):
                raise node.error("the built-in network has no such param.")
            form = self._form(name, node)
            if isinstance(param.rule, Sizes) and not _holds_lists(form):
                form = {"depth": 1, "width": form}
            ranges.read_form(document.from_python(form, node.place), param.rule, self.params)
        except InputError as error:
            reason = str(error).removeprefix(f"{node.place}: ").removeprefix(f"`{node.key}`: ")
            self.left.append(f"`parameters.{name}`: {reason}")
            return None
        return param.name, form

    def _form(self, name: str, node: Node) -> Any:
        given = {key: Free().read(each) for key, each in node.mapping().items()}
        if "value" in given:
            return given["value"]
        if "values" in given:
            if "probabilities" in given:
                self.left.append(f"`parameters.{name}.probabilities`: all choices are as likely.")
            return {"choices": given["values"]}
        kind, ends = given.get("distribution"), [given.get("min"), given.get("max")]
        if kind not in (None, *LINEAR, *LOGARITHMIC):
            raise node.error(f"the distribution `{kind}` has no counterpart. Give it a range.")
        if not all(type(end) in (int, float) for end in ends):
            raise node.error("it needs `value`, `values`, or numbers as `min` and `max`.")
        numbers: Any = ends
        low, high = (
            (math.exp(min(end, 600)) for end in numbers) if kind in OF_EXPONENTS else numbers
        )
        step = given.get("q", 1) if str(kind).startswith("q_") else None
        if kind == "int_uniform" or type(step) is int:
            low, high = round(low), round(high)
        elif kind is not None:
            low, high = float(low), float(high)
        if kind in LOGARITHMIC:
            if step not in (None, 1):
                self.left.append(f"`parameters.{name}.q`: a log range has no step.")
            return {"low": low, "high": high, "log": True}
        is_bit = type(low) is int and (low, high) == (0, 1)
        return {"low": low, "high": high} | ({"step": step or 1} if step or is_bit else {})


def _flattened(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    for child in node.mapping().values():
        if isinstance(child.value, dict) and "parameters" in child.value:
            yield from _flattened(child.value["parameters"], f"{prefix}{child.spelling}_")
        else:
            yield prefix + child.spelling, child


def _holds_lists(form: Any) -> bool:
    values = form.get("choices", ()) if isinstance(form, dict) else [form]
    return any(isinstance(value, tuple) for value in values)
