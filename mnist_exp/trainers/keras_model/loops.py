"""Updates and outputs through Keras's own steps, one batch at a time, on any backend and device."""

from typing import Any, NamedTuple

from keras import ops

from mnist_exp.arrays import Array, Tensor
from mnist_exp.trainers.keras_model.building import Built


class Examples(NamedTuple):
    x: Array  # flat and unscaled
    y: Array  # as the loss takes them
    weights: Array | None


class BatchLoop:
    def __init__(self, built: Built, scaler: Any) -> None:
        self.model, self.ending, self.scaler = built.model, built.ending, scaler
        self.sets_rate = not built.is_compiled
        self.tracker = next(each for each in self.model.metrics if each.name == "loss")
        # Scores are measured on validation rows, so no update need pay for them.
        self.model.compute_metrics = lambda *_, **__: {"loss": self.tracker.result()}

    def train(self, examples: Examples, order: Array, batch: int, rates: Array) -> float:
        """Returns the mean loss."""
        total = 0.0
        for index, rate in enumerate(rates):
            rows = order[index * batch : (index + 1) * batch]
            if self.sets_rate:
                self.model.optimizer.learning_rate = rate
            x, y, weights = (None if each is None else each[rows] for each in examples)
            self.tracker.reset_state()
            scaled = self.scaler(ops.cast(x, "float32"))
            logs = self.model.train_on_batch(scaled, y, weights, return_dict=True)
            total += logs.get("loss", 0.0) * len(rows)
        return total / len(order)

    def evaluate(self, examples: Examples) -> tuple[Array, float]:
        """The raw outputs, and their mean loss."""
        raw, loss = self._evaluate(*(None if a is None else ops.array(a) for a in examples))
        return ops.convert_to_numpy(raw), float(loss)

    def _evaluate(self, x: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        x = self.scaler(ops.cast(x, "float32"))
        outputs = self.model(x, training=False)
        return self.ending.raw(outputs), self.model.compute_loss(x, y, outputs, weights)
