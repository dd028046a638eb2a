"""Labelled examples for a trained model, put through the preprocessing in its inputs.json."""

from dataclasses import replace

from mnist_exp.arrays import Array
from mnist_exp.data import labels, sources, unlabelled
from mnist_exp.data.classes import Classes
from mnist_exp.data.unlabelled import Batch
from mnist_exp.portable.predictor import Inputs
from mnist_exp.spec.sweep import NONE, DataSpec


@sources.cell_errors()
def read(source: str, inputs: Inputs, label: str | None, force: bool) -> tuple[Batch, Array]:
    """Of data that has a test part of its own, that part."""
    path = sources.existing(source)
    if sources.is_table(path):
        from mnist_exp.data import tables

        table = unlabelled.read_table(path, inputs)
        as_trained = None if inputs.label == tables.UNNAMED_LABEL else inputs.label
        reading = tables.read(table, None, DataSpec(label=label or as_trained, id=NONE))
        examples = reading.train
    else:
        spec = DataSpec(transposed=inputs.transposed, white=inputs.white)
        reading = sources.read_numbers(path, spec, tuple(inputs.image or ()), as_test=True)
        examples = reading.test or reading.train
    batch = unlabelled.of_examples(examples, inputs, force)
    if inputs.task == "regression":
        y = labels.quantities(examples, reading.label)
    else:
        y = Classes(inputs.classes, [0] * len(inputs.classes)).encode(examples, reading.notes)
    return replace(batch, notes=[*reading.notes, *batch.notes]), y
