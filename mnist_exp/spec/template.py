"""The commented file that `init` writes, and the docs' table, from the declared params."""

import textwrap
from typing import Any

import yaml

from mnist_exp.spec.params import Derived, Param, Params, show

KEYS = """\
# sampler: tpe          # or random, or grid
# pruner: halving       # or none
{metric}
# confirm: {{top: 3, seeds: 2}}
# timeout: 10m
"""


def _default(param: Param) -> str:
    if param.usual:
        return param.usual
    if isinstance(param.default, Derived):
        return param.default.text
    return "none" if param.default is None else f"`{show(param.default)}`"


def params_table(params: Params) -> str:
    rows = [
        f"| `{param.name}` | {param.rule.describe()} | {_default(param)} | {param.meaning} |"
        for param in params.values()
    ]
    return "\n".join(["| param | values | default | meaning |", "|---|---|---|---|", *rows])


def head(
    data: dict[str, Any], label_hint: str, trials: int, metrics: list[str], chosen: str | None
) -> str:
    metric = chosen or metrics[0]
    others = ", ".join(name for name in metrics if name != metric)
    lines = [
        "# Run with `mnist-exp sweep FILE`; add --dry-run to see how file and data are read.",
        "data:",
        textwrap.indent(yaml.safe_dump(data, sort_keys=False, allow_unicode=True), "  ").rstrip(),
        *(f"  # {line}" for line in textwrap.wrap(label_hint, 90)),
        f"trials: {trials}",
        "seed: 0",
        KEYS.format(metric=f"{'' if chosen else '# '}metric: {metric}  # or {others}"),
    ]
    return "\n".join(lines) + "\n"


def params_section(params: list[Param], suggested: dict[str, str]) -> str:
    lines = ["# A param is a plain value, {low, high, log, step}, or {choices: [...]}.", "params:"]
    for param in params:
        help_text = f"{param.meaning} Values: {param.rule.describe()}. Default: {_default(param)}."
        lines += [f"  # {line}" for line in textwrap.wrap(help_text.replace("`", ""), 94)]
        is_open = param.usual or isinstance(param.default, Derived | None)
        fixed = "" if is_open else f" {show(param.default)}"
        own = suggested.get(param.name)
        lines += [f"  {param.name}: {own}" if own else f"  # {param.name}:{fixed}", ""]
    return "\n".join(lines)
