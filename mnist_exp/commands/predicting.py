"""Label new examples with an exported model."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from mnist_exp.data import unlabelled
from mnist_exp.data.dataset import Array
from mnist_exp.errors import InputError
from mnist_exp.exports import folder, tables
from mnist_exp.search.workers import LocalWorkers
from mnist_exp.store.folders import MODEL
from mnist_exp.training import jobs


@dataclass(frozen=True)
class Predictions:
    batch: unlabelled.Batch
    classes: list[str]
    probabilities: Array

    def header(self) -> list[str]:
        first = [self.batch.id_name] if self.batch.id_name else []
        return [*first, "label", *(f"p_{name}" for name in self.classes)]

    def rows(self) -> Any:
        for index, row in enumerate(self.probabilities):
            first = [self.batch.ids[index]] if self.batch.ids else []
            yield [*first, self.classes[row.argmax()], *(float(f"{p:.6g}") for p in row.tolist())]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.header(), row, strict=True)) for row in self.rows()]

    def write_csv(self, file: TextIO) -> None:
        tables.write_csv(file, [self.header()])
        tables.write_csv(file, (list(map(str, row)) for row in self.rows()))


def run(export: Path, paths: list[Path]) -> Predictions:
    export = export.parent if export.name == MODEL else export
    if not all((export / name).is_file() for name in (MODEL, "inputs.json")):
        raise InputError(
            f"{export}: has no {MODEL} with its inputs.json. "
            "Give a folder from `mnist-exp export -o`."
        )
    if folder.is_torn(export):
        raise InputError(f"{export}: an export into it was cut short. Run the export again.")
    try:
        inputs = json.loads((export / "inputs.json").read_bytes())
    except ValueError:
        raise InputError(f"{export / 'inputs.json'}: damaged. Export the model again.") from None
    with LocalWorkers(1) as workers:  # TensorFlow loads while the input is read
        batch = unlabelled.read(paths, inputs)
        workers.share(batch.x)
        probabilities = workers.call(jobs.keras_probabilities, str((export / MODEL).resolve()))
    return Predictions(batch, inputs["classes"], probabilities)
