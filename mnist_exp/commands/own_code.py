"""Try a user's code before any trial, and settle what depends on it."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from mnist_exp.data.dataset import Dataset
from mnist_exp.spec import code, ranges
from mnist_exp.spec.rules import Word
from mnist_exp.spec.space import Axis
from mnist_exp.spec.sweep import Goal, Spec, ask_for_goal
from mnist_exp.trainers.keras_model import params, trainer
from mnist_exp.trainers.keras_model.blueprint import Blueprint, Findings
from mnist_exp.trainers.objective import trainer as objectives

InWorker = Callable[..., Any]  # runs `job(None, *args)`
CONFIGS_TRIED = 12


def objective(
    spec: Spec, in_worker: InWorker
) -> tuple[Spec, objectives.ObjectiveTrainer, list[str]]:
    assert spec.code is not None
    in_worker(objectives.check, spec.code)
    notes = [] if spec.metric else ["The lowest `value` wins. `metric` sets its name and goal."]
    name, goal = spec.metric or "value", spec.goal or "minimize"
    settled = replace(spec, metric=name, goal=goal, space=spec.space.for_task(spec.trainer, {}))
    return settled, objectives.ObjectiveTrainer(spec.code, name, goal), notes


@dataclass(frozen=True)
class OwnModel:
    spec: Spec
    blueprint: Blueprint
    findings: Findings

    @classmethod
    def look(cls, spec: Spec, data: Dataset, in_worker: InWorker) -> "OwnModel":
        assert spec.code is not None
        rng = random.Random(0)

        def any_value(axis: Axis) -> Any:
            leaf = axis.leaf
            if isinstance(leaf, ranges.Choices):
                return rng.choice(leaf.choices)
            return leaf.nearest(rng.uniform(leaf.low, leaf.high))

        blueprint = Blueprint(spec.code, data.shape, data.task)
        configs = [spec.space.draw(any_value) for _ in range(CONFIGS_TRIED)]
        model = cls(spec, blueprint, in_worker(trainer.look, blueprint, configs))
        model._check()
        return model

    def _check(self) -> None:
        spec, findings = self.spec, self.findings
        if spec.device == "gpu" and not findings.gpus:
            raise spec.node("device").error(
                f"Keras sees no GPU through {findings.backend}. It needs a driver, that library's "
                'build for GPUs (pip install "tensorflow[and-cuda]"), and CUDA_VISIBLE_DEVICES '
                "unset or naming one. Or set `device: auto`."
            )
        if findings.is_compiled and "log" in self._set_values("target_scaling"):
            raise spec.node("params", "target_scaling").error(
                "a compiled model's loss sees the label itself. Take the logarithm in that loss."
            )
        for name in () if findings.is_compiled else self._set_values("optimizer"):
            if name not in params.OPTIMIZERS:
                choices = Word(params.OPTIMIZERS).describe()
                raise spec.node("params", "optimizer").error(
                    f"`{name}` is not built in. Choose from {choices}, "
                    "or compile the model with it."
                )

    def metric(self, name: str) -> tuple[str, Goal] | None:
        """The full name and the goal, if it is one that only the compiled model has."""
        name = f"val_{name.removeprefix('val_')}"
        goals = {f"val_{stem.lower()}": goal for stem, goal in self.findings.metrics.items()}
        if name not in goals or name in (each.name for each in self.blueprint.task.metrics):
            return None
        if goal := self.spec.goal or goals[name]:
            return name, goal
        raise ask_for_goal(self.spec.node("metric"), name)

    def defaults(self) -> dict[str, Any]:
        """A compiled model's runs must not claim an optimizer or a loss that they did not have."""
        if not self.findings.is_compiled:
            return {}
        defaults: dict[str, Any] = dict.fromkeys(filter(self._is_unused, params.OF_COMPILING))
        if self.blueprint.task.name == "regression":
            # An output that cannot be negative could not reach a target that is centred.
            defaults["target_scaling"] = "standard" if self.findings.ends_linear else "none"
        return defaults

    def warnings(self) -> Iterator[str]:
        space = self.spec.space
        built_in = {word: p.name for p in params.PARAMS.values() for word in (p.name, *p.aliases)}
        for name in filter(self._is_unused, space.forms):
            near = get_close_matches(name.lower(), built_in, 1, 0.8)
            if space.params[name].is_own and near:
                yield (
                    f"`params.{name}` is not built in, and the model's code does not name it, so "
                    f"it may have no effect. Did you mean `{built_in[near[0]]}`?"
                )
            elif self.findings.is_compiled and name in params.OF_COMPILING:
                yield (
                    f"`params.{name}` may have no effect: the model is compiled, and its code does "
                    "not name it. Use it there, or return the model uncompiled."
                )

    def _is_unused(self, name: str) -> bool:
        return not code.mentions(self.blueprint.code, name)

    def _set_values(self, name: str) -> list[Any]:
        return self.spec.space.values(name) if name in self.spec.space.forms else []
