"""Read an export's predictor and model, and make sure that they belong together."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from mnist_exp import migration
from mnist_exp.errors import InputError
from mnist_exp.exports import folder
from mnist_exp.portable.predictor import FORMAT, Predictor, content_hash
from mnist_exp.store.folders import MODEL

INPUTS = "inputs.json"
AGAIN = "Export the model again, to a new folder."


def read(export: Path) -> tuple[Predictor, bytes]:
    export = export.parent if export.name == MODEL else export
    if not all((export / name).is_file() for name in (MODEL, INPUTS)):
        raise InputError(
            f"{export}: has no {MODEL} with its {INPUTS}. Give a folder from `mnist-exp export -o`."
        )
    if folder.is_torn(export):
        raise InputError(f"{export}: an export into it was cut short. Run the export again.")
    model = (export / MODEL).read_bytes()
    found = hashlib.sha256(model).hexdigest()
    try:
        predictor = _predictor(export, found)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise InputError(f"{export / INPUTS} is damaged. {AGAIN}") from None
    if predictor.model_sha256 != found:
        raise InputError(
            f"{export / MODEL} is damaged, or is not the model that {INPUTS} describes. {AGAIN}"
        )
    return predictor, model


def _predictor(export: Path, model_sha256: str) -> Predictor:
    content = msgspec.json.decode((export / INPUTS).read_bytes(), type=dict[str, Any])
    if migration.is_old(content):
        written = folder.manifest(export).get(MODEL) or [model_sha256]
        return msgspec.convert(migration.predictor(content, written[-1]), Predictor)
    if msgspec.convert(content["format"], int) > FORMAT:
        raise InputError(
            f"{export} has format {content['format']}, from a newer release; this one reads up to "
            f"format {FORMAT}. Upgrade mnist-exp."
        )
    if content.get("hash") != content_hash(content):
        raise InputError(f"{export / INPUTS} is damaged, or was edited. {AGAIN}")
    return msgspec.convert(content, Predictor)
