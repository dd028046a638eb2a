"""Fit a temperature and class offsets, so that probabilities match what happens on validation."""

import math

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.portable.predictor import Temperature

MOST_CLASSES_FOR_OFFSETS = 100  # the fit grows with their square
OFFSET_PRECISION = 0.1  # of a Gaussian prior, which holds a class with few examples in place


def probabilities(outputs: Array, calibration: Temperature) -> Array:
    logits = np.ascontiguousarray(outputs.T, np.float64)  # sums over classes are faster so
    logits = (logits - logits.max(0)) / calibration.temperature
    if calibration.offsets:
        logits += np.array(calibration.offsets)[:, None]
    exponentials = np.exp(logits)
    return (exponentials / exponentials.sum(0)).T


def by_temperature(outputs: Array, y: Array) -> Temperature:
    return Temperature(_best_temperature(outputs, y))


def by_rates(outputs: Array, y: Array, shares: Array, expected: Array) -> Temperature:
    """Newton's method on the sharpness and the offsets together, which start from `expected`."""
    temperature, classes = _best_temperature(outputs, y), outputs.shape[1]
    if classes > MOST_CLASSES_FOR_OFFSETS:
        return Temperature(temperature, expected.tolist())
    z = np.ascontiguousarray(outputs.T, np.float64)
    z = (z - z.max(0)) / temperature
    # Labels are softened by one example in all, towards the classes' shares.
    doubt = 1 / (len(y) + 2)
    wanted_z = (1 - doubt) * z[y, np.arange(len(y))].sum() + doubt * shares @ z.sum(1)
    wanted = (1 - doubt) * np.bincount(y, minlength=classes) + doubt * len(y) * shares

    def loss_at(point: Array) -> tuple[float, Array]:
        sharpness, offsets = point[0], point[1:]
        p = np.exp(np.maximum(z * sharpness, -200) + (offsets - offsets.max())[:, None])
        totals = p.sum(0)
        loss = (
            np.log(totals).sum() + len(y) * offsets.max() - sharpness * wanted_z - offsets @ wanted
        )
        return float(loss + OFFSET_PRECISION / 2 * np.square(offsets - expected).sum()), p / totals

    point = np.concatenate([[1.0], expected])
    loss, p = loss_at(point)
    for _ in range(30):
        means, counts = (p * z).sum(0), p.sum(1)
        spreads = p * (z - means)
        pull = OFFSET_PRECISION * (point[1:] - expected)
        slope = np.concatenate([[means.sum() - wanted_z], counts - wanted + pull])
        curvature = np.diag(
            np.concatenate([[np.vdot(spreads, z) + 1e-9], counts + OFFSET_PRECISION])
        )
        curvature[1:, 1:] -= p @ p.T
        curvature[0, 1:] = curvature[1:, 0] = spreads.sum(1)
        step = np.linalg.solve(curvature, slope)
        if step @ slope < 0.01:
            break
        for size in 0.5 ** np.arange(12):
            trial = point - size * step
            trial[0] = max(trial[0], point[0] / 10)  # outputs must never be turned round
            trial_loss, trial_p = loss_at(trial)
            if trial_loss < loss:
                point, loss, p = trial, trial_loss, trial_p
                break
        else:
            break
    return Temperature(temperature / float(point[0]), (point[1:] - point[1:].mean()).tolist())


def _best_temperature(outputs: Array, y: Array) -> float:
    """The one with the least log loss.

    Labels are softened by one example in all, as in Platt scaling. Without that, a validation set
    with no mistakes would drive the temperature to 0.
    """
    shifted = np.ascontiguousarray(outputs.T, np.float64)
    shifted -= shifted.max(0)
    scale = float(-shifted.mean()) or 1.0
    shifted = (shifted / scale).astype(np.float32)
    doubt = 1 / (len(y) + 2)
    target = float((1 - doubt) * shifted[y, np.arange(len(y))].mean() + doubt * shifted.mean())
    # The loss is convex in the sharpness: Newton's method, which bisects where it would overshoot.
    low, high, sharpness = 1e-3, 1e4, 8.0
    for _ in range(30):
        shares = np.exp(np.maximum(shifted * sharpness, -60))  # denormal numbers are slow
        totals = shares.sum(0)
        shares *= shifted
        means = shares.sum(0) / totals
        slope = float(means.mean()) - target
        curvature = float(np.mean(np.einsum("ij,ij->j", shares, shifted) / totals - means**2))
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        step = sharpness - slope / max(curvature, 1e-30)
        previous, sharpness = sharpness, step if low <= step <= high else math.sqrt(low * high)
        if abs(sharpness / previous - 1) < 0.01:
            break
    return scale / sharpness
