"""One run of a user's model: each fold's weights take turns in one compiled copy of it."""

from collections.abc import Iterable, Iterator

import numpy as np

from mnist_exp import seeds
from mnist_exp.arrays import Array, Weights
from mnist_exp.spec.params import Config
from mnist_exp.trainers import schedule
from mnist_exp.trainers.keras_model import compiling
from mnist_exp.trainers.keras_model.blueprint import Blueprint
from mnist_exp.trainers.keras_model.building import Built
from mnist_exp.trainers.keras_model.data import KerasData
from mnist_exp.trainers.keras_model.loops import Examples
from mnist_exp.trainers.learning import NetworkState
from mnist_exp.trainers.plan import Plan

FEWEST_EVALUATION_ROWS = 256  # at a time


def member_seed(seed: int, member: int) -> int:
    return seeds.derive(seed, seeds.WEIGHTS, member)


class KerasLearner:
    def __init__(
        self,
        blueprint: Blueprint,
        data: KerasData,
        config: Config,
        seed: int,
        plan: Plan,
        rows: list[Array],
        uses_gpu: bool,
    ) -> None:
        self.data, self.config, self.plan, self.seed, self.rows = data, config, plan, seed, rows
        self.members: list[compiling.Compiled] = []
        self.arrays: Weights = {}
        for member in range(len(rows)):
            fresh = Built(blueprint, config, member_seed(seed, member))
            self.members.append(compiling.compiled(fresh, config, data, uses_gpu))
            first = self.members[-1].first_arrays(fresh)
            self.arrays |= zip(self._names(member), first, strict=True)
        self.size = fresh.model.count_params() * len(rows)
        self._weight_count = len(fresh.model.weights)

        targets = data.task.targets(config, data.y, data.splits.train)
        y = fresh.labels(data.y) if fresh.is_compiled else targets.table[targets.index]
        is_weighted = config.get("class_weight") == "balanced"
        self.examples = Examples(data.x, y, targets.weights[targets.index] if is_weighted else None)

    def first_state(self) -> NetworkState:
        members = range(len(self.members))
        weights = self.read(n for m in members for n in self._names(m)[: self._weight_count])
        slots = {name: array for name, array in self.arrays.items() if name not in weights}
        return NetworkState(0, weights, slots)

    def load(self, arrays: Weights) -> None:
        self.arrays = self.arrays | arrays

    def read(self, names: Iterable[str]) -> Weights:
        return {name: self.arrays[name] for name in names}

    def train(self, start: int, stop: int) -> float:
        config, plan = self.config, self.plan
        epoch, first = divmod(start, plan.steps_per_epoch)
        orders = np.atleast_2d(schedule.epoch_order(config, self.rows, self.seed, epoch))
        orders = orders[:, first * plan.batch : (first + stop - start) * plan.batch]
        steps = np.arange(start, stop)
        is_ours = not self.members[0].built.is_compiled
        rates = schedule.learning_rates(config, plan.steps, steps) if is_ours else steps * 0
        losses = []
        for member, order in enumerate(orders):
            compiled = self._assigned(member)
            losses.append(
                compiled.loop.train(self.examples, order, plan.batch, rates.astype(np.float32))
            )
            self.load(dict(zip(self._names(member), compiled.changed(), strict=True)))
        return float(np.mean(losses))

    def validate(self) -> tuple[Array, float]:
        blocks = list(self._evaluated(self.data.validation_rows))
        outputs = np.concatenate([raw for _, raw, _ in blocks])
        return outputs, sum(loss * len(raw) for _, raw, loss in blocks) / len(outputs)

    def outputs(self, rows: list[Array], shuffled: Array | None = None) -> list[Array]:
        """Of each member, on its own rows. The `shuffled` inputs come from other rows."""
        blocks = list(self._evaluated(rows, shuffled))
        members = range(len(rows))
        return [np.concatenate([raw for own, raw, _ in blocks if own == m]) for m in members]

    def _evaluated(
        self, rows: list[Array], shuffled: Array | None = None
    ) -> Iterator[tuple[int, Array, float]]:
        size = max(FEWEST_EVALUATION_ROWS, self.plan.batch)
        x, y, weights = self.examples
        for member, own in enumerate(rows):
            loop = self._assigned(member).loop
            donors = own if shuffled is None else np.random.default_rng(0).permutation(own)
            for start in range(0, len(own), size):
                block = own[start : start + size]
                batch = Examples(x[block], y[block], None if weights is None else weights[block])
                if shuffled is not None:
                    batch.x[:, shuffled] = x[donors[start : start + size, None], shuffled]
                yield member, *loop.evaluate(batch)

    def _assigned(self, member: int) -> compiling.Compiled:
        self.members[member].assign([self.arrays[name] for name in self._names(member)])
        return self.members[member]

    def _names(self, member: int) -> list[str]:
        return [f"{member}/{index}" for index in range(len(self.members[member].variables))]
