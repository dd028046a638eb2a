"""How a data set's images sit in their frame, so that a new picture can be framed alike."""

import numpy as np

from mnist_exp.arrays import Array
from mnist_exp.portable.predictor import Framing

INK = 0.25  # share of full contrast from which a pixel counts as part of the subject


def border(images: Array) -> Array:
    """The outermost pixels of (..., height, width) images."""
    edges = (images[..., 0, :], images[..., -1, :], images[..., :, 0], images[..., :, -1])
    return np.concatenate(edges, axis=-1)


def bounds(ink: Array) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero((ink > INK).any(axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def centre_of_mass(ink: Array) -> Array:
    return np.array([ink.sum(1 - a) @ np.arange(ink.shape[a]) for a in (0, 1)]) / ink.sum()


def measure(images: Array) -> Framing | None:
    """For grey subjects on a plain black or white ground, their typical size, place and weight."""
    if images.shape[3] != 1:
        return None
    images = images[..., 0] / 255
    light = bool(np.median(border(images)) > 0.5)
    inks = 1 - images if light else images
    if (border(inks) < 0.1).mean() < 0.7:
        return None
    inks = inks[inks.max((1, 2)) > INK]
    if not len(inks):
        return None
    sides = [max(ink[bounds(ink)].shape) for ink in inks]
    return Framing(
        light=light,
        side=float(np.median(sides)),
        side_range=[float(side) for side in np.quantile(sides, (0.01, 0.99))],
        centre=np.mean([centre_of_mass(ink) for ink in inks], 0).round(2).tolist(),
        centre_spread=float(np.std([centre_of_mass(ink) for ink in inks], 0).max()),
        stroke=float(np.median([stroke(ink) for ink in inks])),
    )


def stroke(ink: Array) -> float:
    """The subject's mean thickness in pixels: twice its area over its outline."""
    down, across = np.gradient(np.pad(ink, 2))
    return float(2 * ink.sum() / np.hypot(down, across).sum())
