"""The sweep that suits data of some size: what `init` writes, and what runs with no file."""

import math

from mnist_exp.trainers.dense import sizing
from mnist_exp.trainers.dense.sizing import Shape

ANY_TABLE = Shape(examples=2000, validation=2500, inputs=20, outputs=2, is_image=False, numbers=20)
MOST_NUMBERS_TO_EMBED, FEW_NUMBERS = 200, 12
NOISY_ROWS = 8000  # with fewer, averaged weights beat a falling rate, and in fewer updates
FEWEST_TRIALS, MOST_TRIALS = 6, 40
# With pruning and confirming, a sweep costs about this many whole trials for each that it draws.
WHOLE_TRIALS_EACH = 0.55


def suggested(shape: Shape) -> tuple[dict[str, str], int]:
    """The params, each as YAML, and as many trials as a few minutes at most will pay for."""
    batch, epochs, params = _for_images(shape) if shape.is_image else _for_tables(shape)
    typical = {"batch_size": batch, "epochs": epochs, "hidden_sizes": (160, 160)}
    typical |= {
        name: int(params.get(name, 0)) for name in ("numeric_embedding", "category_embedding")
    }
    budget = min(110, max(14, shape.examples / 250))  # in the cost model's seconds
    trials = round(budget / WHOLE_TRIALS_EACH / sizing.plan(typical, shape).total_seconds)
    params |= {"batch_size": str(batch), "epochs": str(epochs)}
    return params, min(MOST_TRIALS, max(FEWEST_TRIALS, trials))


def _for_images(shape: Shape) -> tuple[int, int, dict[str, str]]:
    """Enough updates to converge, and no more."""
    batch = min(128, max(16, 2 ** round(math.log2(shape.examples / 16))))
    epochs = min(54, max(12, 9 * math.ceil(1500 * batch / shape.examples / 9)))
    params = {
        "hidden_sizes": "{depth: {low: 1, high: 2}, width: {low: 64, high: 512, log: true}}",
        "activation": "{choices: [relu, gelu, tanh]}",
        "learning_rate": "{low: 5e-4, high: 1e-2, log: true}",
        "dropout": "{low: 0, high: 0.3}",
        "weight_decay": "{low: 1e-3, high: 0.3, log: true}",
        "label_smoothing": "{choices: [0, 0.1]}",
        "scaling": "standard",
        "schedule": "cosine",
    }
    return batch, epochs, params


def _for_tables(shape: Shape) -> tuple[int, int, dict[str, str]]:
    batch = min(256, max(32, 2 ** round(math.log2(shape.examples / 16))))
    is_noisy = shape.examples < NOISY_ROWS
    updates, fewest_epochs = (600, 27) if is_noisy else (900, 36)
    epochs = min(90, max(fewest_epochs, 9 * math.ceil(updates * batch / shape.examples / 9)))
    params = {
        "hidden_sizes": "{depth: {low: 1, high: 3}, width: {low: 48, high: 256, log: true}}",
        "learning_rate": "{low: 1e-3, high: 2e-2, log: true}",
        "dropout": "{low: 0, high: 0.35}",
        "weight_decay": "{low: 3e-3, high: 0.5, log: true}",
        "input_scale": "true",
        "sparsity": "{low: 1e-5, high: 5e-3, log: true}",
    }
    params |= {"weight_averaging": "0.85"} if is_noisy else {"schedule": "cosine"}
    if shape.categories:
        params["category_embedding"] = "8"
    if 0 < shape.numbers <= MOST_NUMBERS_TO_EMBED:
        params["numeric_embedding"] = "8" if shape.numbers <= FEW_NUMBERS else "4"
        params["embedding_frequency"] = "{low: 0.02, high: 3, log: true}"
    return batch, epochs, params
