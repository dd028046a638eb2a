"""The winner, and nothing else, meets the test set."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from mnist_exp.data.dataset import Array, Dataset
from mnist_exp.search.runner import Runner
from mnist_exp.store.records import Mistake, TestScore, Winner
from mnist_exp.training import jobs, scores

MISTAKES_SHOWN = 16
LARGEST_PICTURE = 128 * 128 * 3


def assess(runner: Runner, winner: Winner) -> Winner:
    """Score each of the winner's runs on the test set, and note where the model goes wrong."""
    ledger, data = runner.ledger, runner.data
    metric, y = scores.METRICS[ledger.sweep.metric], data.test.y
    outputs = {}
    for key in winner.runs:
        model = runner.model(ledger.runs[key])
        run = ledger.runs[key]
        job = partial(runner.workers.submit, jobs.test_outputs, run.config, model)
        outputs[key] = found = runner.insist(job)
        ledger.save(run, test=TestScore(scores.accuracy(found, y), metric(found, y)))

    outcome = ledger.runs[winner.run].outcome
    assert outcome is not None
    probabilities = scores.probabilities(outputs[winner.run], outcome.temperature)
    guesses = outputs[winner.run].argmax(1)
    confusion = np.bincount(y * data.classes + guesses, minlength=data.classes**2)
    always_largest = np.zeros_like(probabilities)
    always_largest[:, data.counts(data.train).argmax()] = 1
    is_shown = ledger.sweep.data.inputs["image"] and len(data.used) <= LARGEST_PICTURE
    return replace(
        winner,
        baseline=metric(always_largest, y),
        confusion=confusion.reshape(data.classes, -1).tolist(),
        mistakes=_surest_mistakes(data, guesses, probabilities.max(1)) if is_shown else [],
    )


def _surest_mistakes(data: Dataset, guesses: Array, confidence: Array) -> list[Mistake]:
    wrong = np.flatnonzero(guesses != data.test.y)
    rows = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_SHOWN]]
    pictures = data.whole_rows(data.test.x[rows])
    if not data.is_8bit and len(rows):
        pictures = (255 * (pictures - pictures.min()) / (np.ptp(pictures) or 1)).astype(np.uint8)
    return [
        Mistake(int(data.test.y[row]), int(guesses[row]), float(confidence[row]), picture.tobytes())
        for row, picture in zip(rows, pictures, strict=True)
    ]
