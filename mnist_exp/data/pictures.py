"""Picture files: a folder of them per class to train on, and single ones to label."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mnist_exp.arrays import Array
from mnist_exp.data.reading import Examples, Reading, check_size
from mnist_exp.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
MAX_PIXELS = 64 * 64  # a dense network gains nothing from more, so larger pictures are shrunk
PARTS = ("train", "training"), ("val", "valid", "validation"), ("test", "testing")
GREY_MODES = ("1", "L", "LA")
DEEP_MODES = ("I", "F")
TURNED = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def _is_shown(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def find(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and all(_is_shown(Path(part)) for part in path.relative_to(folder).parts)
    )


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(path, formats=FORMATS) as image,
        ):
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(
            f"{path}: has over {Image.MAX_IMAGE_PIXELS:,} pixels. Shrink it."
        ) from None
    except (OSError, SyntaxError) as error:
        raise InputError(
            f"{path}: not a readable picture ({error}). Replace or remove it."
        ) from None


def load(path: Path, channels: int, white: float | None = None) -> Image.Image:
    """Upright, 8-bit and opaque. `white` is for pictures with more bits."""
    with _opened(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith(DEEP_MODES):
            values = np.nan_to_num(np.asarray(image, float))
            top = (white or _white(values.max())) + image.mode.startswith("I")
            image = Image.fromarray(np.clip(values * (256 / top), 0, 255).astype(np.uint8))
        if image.has_transparency_data:
            image = image.convert("RGBA")
            shades, opacity = np.moveaxis(np.asarray(image.convert("LA")), 2, 0)
            # Light strokes on nothing would vanish on white.
            is_light = opacity.any() and np.average(shades, weights=opacity) > 200
            ground = Image.new("RGBA", image.size, "black" if is_light else "white")
            image = Image.alpha_composite(ground, image)
        return image.convert("L" if channels == 1 else "RGB")


def _white(brightest: float) -> float:
    """The top of the scale that a set's brightest value is on: 1, or all ones in so many bits."""
    return 1.0 if brightest <= 1 else 2.0 ** math.ceil(math.log2(brightest + 1)) - 1


def resized(image: Image.Image, height: int, width: int) -> Array:
    return np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))


def _classes(folder: Path, notes: list[str]) -> dict[Path, str]:
    subfolders = sorted(path for path in folder.iterdir() if path.is_dir() and _is_shown(path))
    labels = {file: subfolder.name for subfolder in subfolders for file in find(subfolder)}
    if not labels:
        raise InputError(
            f"{folder}: holds neither IDX files nor subfolders of pictures. "
            "Put each class's pictures in a subfolder named after it."
        )
    shown = (
        p for p in folder.rglob("*") if all(map(_is_shown, map(Path, p.relative_to(folder).parts)))
    )
    names = set(labels.values())
    _note_unused(
        [path for path in shown if path not in labels and path.is_file()],
        "picture of a class",
        notes,
    )
    _note_unused(
        [path for path in subfolders if path.name not in names], "folder with pictures", notes
    )
    return labels


def _note_unused(paths: list[Path], what: str, notes: list[str]) -> None:
    if paths:
        more = f", and {len(paths) - 1:,} more like it" if len(paths) > 1 else ""
        notes.append(f"Left out, as no {what}: {min(paths)}{more}.")


def read_folder(
    folder: Path,
    like: tuple[int, ...] | None = None,
    validates: bool = False,
    white: float | None = None,
) -> Reading:
    """`like` is the shape to give the pictures, where the training set has fixed it.

    Unless `validates`, the file has asked for a validation part that is drawn from train/.
    """
    parts = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    train, validation, test = (
        next((parts[n] for n in names if n in parts), None) for names in PARTS
    )
    if not (train and any(path.is_dir() for path in train.iterdir())):
        return _read_classes(folder, like, white)
    reading = _read_classes(train, like, white)
    unused = [p for p in parts.values() if p not in (train, validation, test) and _is_shown(p)]
    _note_unused(unused, "folder for training, validation or the test", reading.notes)
    shape = np.asarray(reading.train.x).shape[1:]

    def more(part: Path) -> Examples:
        found = _read_classes(part, shape, reading.white)
        reading.notes += found.notes
        return found.train

    if validation and validates:
        reading.validation = more(validation)
        reading.notes.append(f"{validation.name}/ is the validation part.")
    elif validation and test:
        reading.notes.append(f"{validation.name}/ is not used, since the file sets its own split.")
    if test := test or (None if validates else validation):
        reading.test = more(test)
        reading.notes.append(f"{test.name}/ is the test part.")
    return reading


def _read_classes(folder: Path, like: tuple[int, ...] | None, white: float | None) -> Reading:
    notes: list[str] = []
    labels = _classes(folder, notes)
    shape, brightest = _survey(list(labels), [] if like else notes)
    shape = like or shape
    if white is None and brightest is not None:
        white = _white(brightest)
        notes.append(f"In pictures with over 8 bits, {white:g} is taken for white (`data.white`).")
    check_size(folder, len(labels) * math.prod(shape))
    x = np.empty((len(labels), *shape), np.uint8)
    for index, path in enumerate(labels):
        channels = shape[2] if len(shape) > 2 else 1
        x[index] = resized(load(path, channels, white), *shape[:2]).reshape(shape)
    subfolders = np.array(["/".join(path.relative_to(folder).parts[1:-1]) for path in labels])
    files = np.array([str(path.relative_to(folder.parent)) for path in labels])
    examples = Examples(x, np.array(list(labels.values())), str(folder), subfolders, files)
    return Reading(examples, notes=notes, white=white)


def _survey(paths: list[Path], notes: list[str]) -> tuple[tuple[int, ...], float | None]:
    """The shape to give them all, and the brightest value of those with over 8 bits."""
    sizes: Counter[tuple[int, int]] = Counter()
    is_grey, brightest = True, None
    for path in paths:
        with _opened(path) as image:
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in TURNED
            sizes[image.size[::-1] if is_turned and image.format != "TIFF" else image.size] += 1
            if image.mode.startswith(DEEP_MODES):
                brightest = max(brightest or 0, float(np.nan_to_num(np.asarray(image)).max()))
            elif is_grey and image.mode not in GREY_MODES:
                is_grey = not np.ptp(np.asarray(image.convert("RGB")), axis=2).any()
    width, height = sizes.most_common(1)[0][0]
    shrink = min(1, math.sqrt(MAX_PIXELS / (width * height)))
    width, height = max(1, round(width * shrink)), max(1, round(height * shrink))
    if changed := len(paths) - sizes[width, height]:
        notes.append(f"{changed:,} of the pictures are resized to {width} x {height}.")
    return (height, width, 1 if is_grey else 3), brightest
