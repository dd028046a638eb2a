"""Make a new picture look like the training images, or say why that cannot be done."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from mnist_exp.arrays import Array
from mnist_exp.data import framing, pictures
from mnist_exp.errors import InputError
from mnist_exp.portable.predictor import Framing, Inputs

ZOOM = 8  # strokes are thickened at this multiple of the final size
LEAST_CONTRAST = 40  # of 255


def as_input(path: Path, inputs: Inputs) -> Array:
    """One flat row of 8-bit pixels."""
    assert inputs.image
    height, width, channels = inputs.image
    image, frame = pictures.load(path, channels, inputs.white), inputs.framing
    if frame is None:
        if abs(image.width * height / (image.height * width) - 1) > 0.5:
            raise InputError(
                f"{path}: is {image.width} x {image.height}, and the model learned from "
                f"{width} x {height}. Crop it to about that shape."
            )
        return pictures.resized(image, height, width).ravel()
    plain = pictures.resized(image, height, width)
    ink, is_same_size = (
        1 - plain / 255 if frame.light else plain / 255,
        image.size == (width, height),
    )
    is_like_training = np.quantile(framing.border(ink), 0.3) <= 0.1 and ink.max() > framing.INK
    if is_like_training and _is_framed(ink, frame, is_same_size):
        return plain.ravel()
    try:
        ink = _reframe(_ink(image, path), frame, height, width, path)
    except InputError:
        if is_like_training and is_same_size:  # an odd one of the same set
            return plain.ravel()
        raise
    return np.round(255 * (1 - ink if frame.light else ink)).astype(np.uint8).ravel()


def _is_framed(ink: Array, frame: Framing, is_same_size: bool) -> bool:
    shortest, longest = frame.side_range
    offset = np.abs(framing.centre_of_mass(ink) - frame.centre).max()
    is_placed = offset <= 0.5 + 4 * frame.centre_spread
    is_sized = 0.85 * shortest <= max(ink[framing.bounds(ink)].shape) <= 1.1 * longest
    return bool(is_placed and is_sized and (is_same_size or ink.max() > 0.9))


def _ink(image: Image.Image, path: Path) -> Array:
    """0 on the ground and 1 on the subject, whichever is darker, cropped to the subject."""
    image.thumbnail((1024, 1024))
    pixels = np.asarray(image, np.float32)
    offsets = pixels - np.median(framing.border(pixels))
    offsets *= 1 if offsets.max() > -offsets.min() else -1
    if offsets.max() < LEAST_CONTRAST:
        raise InputError(f"{path}: is blank, or too faint. Draw with more contrast.")
    ink = np.clip(offsets / np.quantile(offsets[offsets > offsets.max() / 2], 0.75), 0, 1)
    edge = framing.border(np.abs(offsets) / offsets.max())
    if (edge > framing.INK).mean() > 0.25 or (offsets < -offsets.max() / 2).mean() > 0.02:
        raise InputError(
            f"{path}: has no plain background, and the model learned from one subject on a plain "
            "background. Crop away any frame or shadow, and leave a margin."
        )
    ink[ink < min(framing.INK, 0.02 + 2 * np.quantile(edge, 0.75))] = 0  # paper grain
    return ink[_subject(ink)]


def _subject(ink: Array) -> tuple[slice, ...]:
    """The subject's bounds, without specks that lie apart from it."""
    bounds = []
    for axis in (1, 0):
        mass = (ink * (ink > framing.INK)).sum(axis)
        marked = np.flatnonzero(mass)
        stretches = np.split(marked, np.flatnonzero(np.diff(marked) > 1) + 1)
        heavy = [
            each
            for each in stretches
            if mass[each].sum() >= min(0.03, 1 / len(stretches)) * mass.sum()
        ]
        bounds.append(slice(heavy[0][0], heavy[-1][-1] + 1))
    return tuple(bounds)


def _reframe(ink: Array, frame: Framing, height: int, width: int, path: Path) -> Array:
    def scaled(image: Image.Image, side: float) -> Image.Image:
        size = [max(1, round(each * side / max(image.size))) for each in image.size]
        return image.resize((size[0], size[1]), Image.Resampling.LANCZOS)

    gaps = np.flatnonzero(ink.max(0) <= framing.INK)
    if ink.shape[1] > 1.3 * ink.shape[0] and len(gaps):
        raise InputError(f"{path}: shows several marks side by side. Crop it to one.")
    side = min(frame.side, height, width)
    large = scaled(Image.fromarray((255 * ink).astype(np.uint8)), side * ZOOM)
    # A thin pen's line would fade away at the final size.
    grow = round((frame.stroke * ZOOM - framing.stroke(np.asarray(large) / 255)) / 2)
    if grow > ZOOM / 2:
        large = Image.fromarray(np.pad(np.asarray(large), grow))
        for _ in range(grow):
            large = large.filter(ImageFilter.MaxFilter(3))
    small = np.asarray(scaled(large, side), np.float32)[:height, :width]
    small /= small.max()
    corner = np.round(np.array(frame.centre) - framing.centre_of_mass(small)).astype(int)
    top, left = np.clip(corner, 0, np.array([height, width]) - small.shape)
    canvas = np.zeros((height, width), np.float32)
    canvas[top : top + small.shape[0], left : left + small.shape[1]] = small
    return canvas
