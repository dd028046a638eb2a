"""Format 1 in the present one, as plain data. For format 2, the defaults of new fields suffice."""

import hashlib
import math
import zipfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# What format 1 always did, as the settings that say so now.
DATA_SETTINGS: Json = {
    "task": "classification",
    "folds": 1,
    "group": "none",
    "time": "none",
    "copies": "apart",
    "transposed": False,
    "white": 65535,
}
PARAM_DEFAULTS: Json = {
    "hidden_sizes": [256],
    "activation": "relu",
    "loss": "cross_entropy",
    "init": "truncated_normal",
    "init_stddev": "auto",
    "output_init": "like_hidden",
    "bias_init": "zeros",
    "optimizer": "adam",
    "momentum": 0.9,
    "schedule": "constant",
    "warmup": 0.0,
    "dropout": 0.0,
    "input_dropout": 0.0,
    "input_noise": 0.0,
    "weight_decay": 0.0,
    "max_norm": 0.0,
    "label_smoothing": 0.0,
    "batch_size": 128,
    "epochs": 10,
    "shuffle": True,
    "keep": "best",
}
RESULT_FILES = ("model.keras", "report.html")


def is_old(content: object) -> bool:
    """Of sweep.json or inputs.json."""
    return isinstance(content, dict) and "format" not in content


def is_old_config(file: Json) -> bool:
    """An exported best.yaml, or a run's config.yaml: only those hold the data's hash."""
    has_hash = isinstance(file.get("expect"), dict) and "data_hash" in file["expect"]
    return is_old(file) and has_hash and isinstance(file.get("data"), dict)


def inputs(old: Json) -> Json:
    return old | {"task": "classification"}


def predictor(old: Json, model_sha256: str) -> Json:
    """An export's inputs.json. The calibration is in its model.keras alone."""
    return inputs(old) | {"model_sha256": model_sha256}


def sweep(old: Json, folder: Path) -> Json:
    data = old["data"]
    label = data["inputs"]["label"]
    found = {"label": label} if label and data["source"]["train"] != "<arrays>" else {}
    return {key: value for key, value in old.items() if key != "winner"} | {
        "trainer": "dense",
        "goal": "maximize",
        "defaults": PARAM_DEFAULTS | old["defaults"],
        "basis": data["digest"],
        "data": {
            "source": data["source"] | found | DATA_SETTINGS,
            "digest": data["digest"],
            "sizes": dict(zip(("train", "validation", "test"), data["sizes"], strict=True)),
            "inputs": inputs(data["inputs"]) | {"constant": _constant_inputs(folder)},
        },
    }


def _constant_inputs(folder: Path) -> list[int] | None:
    """Only the weights files knew them."""
    import numpy as np

    for path in sorted(folder.glob("weights/*.npz")):
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return np.flatnonzero(~arrays["used"]).tolist()
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError):
            continue
    return None


def run(old: Json, old_sweep: Json) -> Json:
    if "basis" in old:  # a migration that was cut short had got this far
        return old
    metric, test = old_sweep["metric"], old["test"]
    test_metric = metric.replace("val_", "test_")
    return {key: value for key, value in old.items() if key != "weights"} | {
        "size": old["weights"],
        "basis": old_sweep["data"]["digest"],
        "curve": [_point(point, metric) for point in old["curve"]],
        "outcome": old["outcome"] and _outcome(old["outcome"], old_sweep),
        "test": {"test_accuracy": test["accuracy"], test_metric: test["score"]} if test else {},
    }


def _point(old: list[Any], metric: str) -> list[Any]:
    step, examples, epoch, train_loss, val_loss, accuracy, score, time = old
    values = {"train_loss": train_loss, "val_loss": val_loss, "val_accuracy": accuracy}
    return [step, examples, epoch, time, values | {metric: score}]


def _outcome(old: Json, old_sweep: Json) -> Json:
    counts, metric = old_sweep["data"]["validation_counts"], old_sweep["metric"]
    size = sum(counts)
    if metric != "val_accuracy":
        size = len(counts) ** 2 / sum(1 / count for count in counts)
    share = (old["score"] * size + 1) / (size + 2)
    return {
        "score": old["score"],
        "standard_error": math.sqrt(share * (1 - share) / size),
        "tie_breaker": old["log_loss"],
        "scores": {"val_accuracy": old["val_accuracy"], metric: old["score"]},
        "calibration": {"kind": "temperature", "temperature": old["temperature"]},
        "epoch": old["epoch"],
        "weights_hash": old["weights_hash"],
    }


def result(old_sweep: Json, new_inputs: Json, runs: list[Json], folder: Path) -> Json:
    """`runs` are the winner's, migrated. Its files stay where they are."""
    winner, outcome = old_sweep["winner"], runs[0]["outcome"]
    files = {name: {"path": name, "sha256": _hash_if_whole(folder / name)} for name in RESULT_FILES}
    errors = {"type": "confusion", "counts": winner["confusion"], "mistakes": winner["mistakes"]}
    was_tested = winner["baseline"] is not None
    model = {name: outcome[name] for name in ("calibration", "weights_hash")}
    return {
        "runs": runs,
        "finalists": winner["finalists"],
        "predictor": new_inputs | model | {"model_sha256": files["model.keras"]["sha256"]},
        "origin": old_sweep["origin"],
        "assessment": {"baseline": winner["baseline"], "errors": errors} if was_tested else None,
        "importance": winner["importance"],
        "tested": [outcome["weights_hash"]] if was_tested else [],
        "files": files,
    }


def _hash_if_whole(path: Path) -> str:
    """Format 1 kept no hashes, so each file must vouch for itself."""
    try:
        content = path.read_bytes()
        if path.suffix == ".keras":
            with zipfile.ZipFile(path) as archive:
                is_whole = archive.testzip() is None
        else:
            is_whole = content.rstrip().endswith(b"</html>")
    except (zipfile.BadZipFile, OSError):
        return ""
    return hashlib.sha256(content).hexdigest() if is_whole else ""
