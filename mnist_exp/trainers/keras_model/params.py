"""The params by which a user's model is trained. Any other is the model's own."""

from dataclasses import replace

from mnist_exp.spec.rules import Free, Word
from mnist_exp.trainers.dense.params import PARAMS as DENSE

OPTIMIZERS = ("adam", "sgd", "momentum", "adagrad", "rmsprop")
# A compiled model has its own of these, and may give them any meaning.
OF_COMPILING = (
    "optimizer",
    "learning_rate",
    "momentum",
    "schedule",
    "warmup",
    "weight_decay",
    "loss",
)
_OTHERS = ("label_smoothing", "class_weight", "calibration", "target_scaling", "batch_size")
_OF_LENGTH = ("epochs", "steps", "shuffle", "keep", "weight_averaging", "scaling")

PARAMS = {name: DENSE[name] for name in (*OF_COMPILING, *_OTHERS, *_OF_LENGTH)}
PARAMS |= {name: replace(DENSE[name], rule=Free()) for name in ("optimizer", "loss")}
PARAMS["target_scaling"] = replace(DENSE["target_scaling"], rule=Word(("standard", "log", "none")))
