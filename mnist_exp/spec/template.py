"""The commented file that `init` writes, and the docs' table, from the declared params."""

import math
import textwrap
from typing import Any

import yaml

from mnist_exp.spec.params import PARAMS, Derived, Param, show

KEYS = """\
# sampler: tpe          # or random, or grid
# pruner: halving       # or none
# metric: val_accuracy  # or val_balanced_accuracy, or val_roc_auc
# confirm: {top: 3, seeds: 2}
# timeout: 10m
"""


def _default(param: Param) -> str:
    if isinstance(param.default, Derived):
        return param.default.text
    return "none" if param.default is None else f"`{show(param.default)}`"


def params_table() -> str:
    rows = [
        f"| `{param.name}` | {param.rule.describe()} | {_default(param)} | {param.meaning} |"
        for param in PARAMS.values()
    ]
    return "\n".join(["| param | values | default | meaning |", "|---|---|---|---|", *rows])


def suggested(examples: int, is_image: bool) -> dict[str, str]:
    """A space that suits data of this size: enough updates to converge, and no more."""
    batch = min(128, max(16, 2 ** round(math.log2(examples / 16))))
    epochs = min(54, max(12, 9 * math.ceil(1500 * batch / examples / 9)))
    widths = "{low: 64, high: 512, log: true}" if is_image else "{low: 16, high: 256, log: true}"
    return {
        "hidden_sizes": f"{{depth: {{low: 1, high: 2}}, width: {widths}}}",
        "activation": "{choices: [relu, gelu, tanh]}",
        "learning_rate": "{low: 5e-4, high: 1e-2, log: true}",
        "schedule": "cosine",
        "dropout": "{low: 0, high: 0.3}",
        "weight_decay": "{low: 1e-3, high: 0.3, log: true}",
        "label_smoothing": "{choices: [0, 0.1]}",
        "batch_size": str(batch),
        "epochs": str(epochs),
    } | ({"scaling": "standard"} if is_image else {})


def render(data: dict[str, Any], params: dict[str, str], label_hint: str = "") -> str:
    lines = [
        "# Run with `mnist-exp sweep FILE`; add --dry-run to see how file and data are read.",
        "data:",
        textwrap.indent(yaml.safe_dump(data, sort_keys=False, allow_unicode=True), "  ").rstrip(),
        *(f"  # {line}" for line in textwrap.wrap(label_hint, 90)),
        "trials: 40",
        "seed: 0",
        KEYS,
        "# A param is a plain value, {low, high, log, step}, or {choices: [...]}.",
        "params:",
    ]
    for param in PARAMS.values():
        help_text = f"{param.meaning} Values: {param.rule.describe()}. Default: {_default(param)}."
        lines += [f"  # {line}" for line in textwrap.wrap(help_text.replace("`", ""), 94)]
        fixed = "" if isinstance(param.default, Derived | None) else f" {show(param.default)}"
        own = params.get(param.name)
        lines += [f"  {param.name}: {own}" if own else f"  # {param.name}:{fixed}", ""]
    return "\n".join(lines)
