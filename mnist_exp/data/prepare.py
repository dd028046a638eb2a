"""Read, split and encode. What is fitted never sees the test part."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from mnist_exp.arrays import Array, chunks, thinned
from mnist_exp.data import copies, framing, images, labels, layout, leaks, sources, ties
from mnist_exp.data.arrays import Arrays
from mnist_exp.data.dataset import Dataset, column_blocks
from mnist_exp.data.reading import Examples, Reading, check_size
from mnist_exp.data.splits import Splits
from mnist_exp.errors import InputError
from mnist_exp.portable.predictor import Column, Inputs, NumberColumn, is_taken_as_it_is
from mnist_exp.spec.sweep import DataSpec
from mnist_exp.tasks.catalogue import task_of

FRAMED_IMAGES = 300  # so many tell how all sit in their frame


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    settings: DataSpec  # with every choice that the data made
    notes: list[str]
    warnings: list[str]  # doubts about the score that only the user can settle
    columns: dict[str, str]  # how each column of a table was read


@dataclass(frozen=True)
class Began:
    """What a stored sweep began with. It stands in for every choice that would be made anew."""

    inputs: Inputs
    splits: Splits | None


@dataclass(frozen=True)
class _Encoded:
    """The training file as inputs."""

    x: Array
    columns: list[Column] | None

    @property
    def flat(self) -> Array:
        return self.x.reshape(len(self.x), -1)

    def by_column(self) -> dict[str, slice]:
        return column_blocks(self.columns, self.flat.shape[1])

    def image_shape(self, others: list[Array]) -> list[int] | None:
        is_plain = all(type(column) is NumberColumn for column in self.columns or ())
        is_8bit = is_plain and all(map(images.holds_bytes, [self.x, *others]))
        return images.image_shape(self.x, is_8bit)


@sources.cell_errors()
def prepare(spec: DataSpec, given: Arrays | None = None, began: Began | None = None) -> Prepared:
    reading = sources.read(spec, given, tuple(began.inputs.image or ()) if began else None)
    if began and set(began.inputs.header) != set(reading.columns):
        began = None  # other data, and the caller will say so
    if reading.test and not spec.test_path and spec.test is not None:
        raise InputError(
            f"`data.test`: {reading.train.origin} has its own test part. Remove the key."
        )
    y, inputs = labels.read(reading, spec, began.inputs.classes if began else None)
    spec = replace(
        spec,
        label=reading.label if given is None else spec.label,
        task=inputs.task,
        transposed=reading.transposed or spec.transposed,
        white=reading.white or spec.white,
    )
    own_y, is_quantity = y[: len(reading.train.labels)], inputs.task == "regression"
    time, group = _ties(reading, spec)

    # A first look at all rows, from which nothing that the model uses is kept.
    pinned = began.inputs.columns if began else None
    look = _encode(reading, spec, np.arange(len(own_y)), pinned)
    is_image = look.image_shape([]) is not None
    if not (pinned or is_image) and _leave_out_the_label(reading, spec, look, own_y, is_quantity):
        look = _encode(reading, spec, np.arange(len(own_y)), None)
    blocks = None if is_image else list(look.by_column().values())
    strata = task_of(inputs).strata(own_y)
    laid = layout.settle(reading, spec, look.flat, blocks, strata, time, group)
    splits = began.splits if began and began.splits and len(began.splits.roles) == len(y) else None
    splits = splits or laid.splits
    if not np.ptp(y[splits.train]):
        raise InputError(
            f"{reading.train.origin}: all rows that are left for training have one label. "
            "Check `data.time` and `data.group`, or set them to `none`."
        )
    warnings = [] if is_image else _suspects(look, own_y, laid, splits, is_quantity)

    encoded = _encode(reading, spec, splits.train, pinned, look)
    x, image = _all_examples(reading, encoded, began)
    inputs = structs.replace(
        inputs,
        label=reading.label,
        time=time.name if time else None,
        id=reading.id,
        header=list(reading.columns),
        decimal=reading.decimal,
        columns=encoded.columns,
        image=image,
        transposed=bool(reading.transposed),
        white=reading.white,
    )
    inputs = _with_what_training_sees(inputs, x, splits.train, reading.train.origin)
    units = np.concatenate([laid.units, laid.units.max() + 1 + np.arange(len(y) - len(own_y))])
    seen = (
        _seen_in_training(x, splits, None if image else encoded.by_column())
        if reading.test
        else None
    )
    dataset = Dataset(
        x,
        y,
        splits,
        inputs,
        units,
        seen,
        tuple(image or encoded.x.shape[1:]),
        _test_keys(reading, splits),
    )
    return Prepared(dataset, laid.settings, reading.notes, warnings, reading.columns)


def _test_keys(reading: Reading, splits: Splits) -> dict[str, list[str]]:
    file = reading.test or reading.train
    rows = np.arange(len(file.labels)) if reading.test else splits.test
    if isinstance(file.x, np.ndarray):
        keys = {"index": rows} if file.files is None else {"file": file.files[rows]}
    else:
        keys = {"row": np.asarray(file.x.rows)[rows]}
        if reading.id and (cells := file.x.find(reading.id)):
            keys["id"] = cells.texts.to_numpy()[cells.codes[rows]]
    return {name: list(map(str, values)) for name, values in keys.items()}


def _ties(reading: Reading, spec: DataSpec) -> tuple[ties.Tie | None, ties.Tie | None]:
    time, group = ties.find_time(reading, spec), ties.find_group(reading, spec)
    if time and spec.time is None:
        reading.notes.append(
            f"The rows are in order of `{time.name}`, so validation is later than training, and "
            "the test part is the latest (`data.time`)."
        )
    if group and time and spec.group is None:  # time outranks it, and it may then be an input
        return time, None
    if group and group.name in reading.columns:
        reading.columns[group.name] = "left out: the group"
    if group and spec.group is None:
        reading.notes.append(
            f"`{group.name}` forms {group.values.max() + 1:,} groups. Each stays on one side of "
            "every split, and it is no input (`data.group`)."
        )
    return time, group


def _encode(
    reading: Reading,
    spec: DataSpec,
    rows: Array,
    pinned: list[Column] | None,
    earlier: _Encoded | None = None,
) -> _Encoded:
    """With columns that are fitted on `rows`, unless they are pinned.

    With the `earlier` first look, this is the fit that counts, so it is announced.
    """
    if isinstance(reading.train.x, np.ndarray):
        return _Encoded(reading.train.x, None)
    from mnist_exp.data import features

    if pinned:
        return earlier or _Encoded(features.encode(reading.train, pinned), pinned)
    fitted = features.fit(reading, rows, spec)
    columns = [column for column, _ in fitted.values() if column]
    if earlier:
        reading.columns |= {name: words for name, (_, words) in fitted.items()}
        reading.notes += [
            f"In `{each.name}`, {' and '.join(each.missing)} marks a gap (`data.missing`)."
            for each in columns
            if each.missing and spec.missing is None
        ]
    if earlier and _as_they_are(earlier.columns) == _as_they_are(columns) != []:
        return _Encoded(earlier.x, columns)
    return _Encoded(features.encode(reading.train, columns), columns)


def _as_they_are(columns: list[Column] | None) -> list[str]:
    """Their names, if all are numbers that become inputs unchanged. Then no fit alters them."""
    are_plain = all(map(is_taken_as_it_is, columns or ()))
    return [column.name for column in columns or ()] if are_plain else []


def _leave_out_the_label(
    reading: Reading, spec: DataSpec, look: _Encoded, y: Array, is_quantity: bool
) -> bool:
    """Returns whether any column was the label under another spelling."""
    table = reading.train.x
    if isinstance(table, np.ndarray):
        return False
    declared = {cells.name for name in spec.types or () if (cells := table.find(name))}
    rows, blocks = leaks.sample(np.arange(len(y))), look.by_column()
    found = [
        name
        for name, block in blocks.items()
        if name not in declared
        and leaks.is_the_label(leaks.as_one_value(look.flat[rows, block]), y[rows], is_quantity)
        and leaks.is_the_label(leaks.as_one_value(look.flat[:, block]), y, is_quantity)
    ]
    if len(found) == len(blocks):
        return False
    for name in found:
        reading.columns[name] = "left out: it is the label under another spelling"
        reading.notes.append(f"Column `{name}` is {reading.columns[name]} (`data.types` keeps it).")
    return bool(found)


def _suspects(
    look: _Encoded, y: Array, laid: layout.Layout, splits: Splits, is_quantity: bool
) -> list[str]:
    learning = splits.learning[splits.learning < len(y)]
    # Copies would be each other's neighbours in any column, so one row stands for each unit.
    rows = leaks.sample(learning[np.unique(laid.units[learning], return_index=True)[1]])
    blocks, x = look.by_column(), look.flat[rows]
    names = [
        f"`{name}`"
        for name, block in blocks.items()
        if name != laid.settings.time
        and leaks.nearly_gives(leaks.as_one_value(x[:, block]), y[rows], is_quantity)
    ]
    if not names or len(blocks) == 1:
        return []
    subject = f"Column {names[0]}" if len(names) == 1 else f"Each of {', '.join(names[:5])}"
    return [
        f"{subject} alone nearly gives the label. If it is not known before the label is, the "
        "score is too good to hold: list it under `data.ignore`."
    ]


def _all_examples(
    reading: Reading, encoded: _Encoded, began: Began | None
) -> tuple[Array, list[int] | None]:
    """Those of one file after the other, and their shape if they are images."""

    def inputs_of(file: Examples) -> Array:
        if isinstance(file.x, np.ndarray) or encoded.columns is None:
            return np.asarray(file.x)
        from mnist_exp.data import features

        return features.encode(file, encoded.columns)

    others, shape = [inputs_of(file) for file in reading.files()[1:]], encoded.x.shape[1:]
    for file, array in zip(reading.files()[1:], others, strict=True):
        if [n for n in array.shape[1:] if n != 1] != [n for n in shape if n != 1]:
            raise InputError(
                f"{file.origin}: each example has shape {array.shape[1:]}, but those for training "
                f"have {shape}. Give both the same shape."
            )
    arrays, image = [encoded.x, *others], encoded.image_shape(others)
    if began and began.inputs.image and math.prod(began.inputs.image) == math.prod(shape):
        image = began.inputs.image
    check_size(reading.train.origin, sum(array.size for array in arrays))
    dtype = np.uint8 if image and all(map(images.holds_bytes, arrays)) else np.float32
    shaped = [array.reshape(len(array), *(image or [-1])) for array in arrays]
    return np.ascontiguousarray(np.concatenate(shaped) if others else shaped[0], dtype), image


def _with_what_training_sees(inputs: Inputs, x: Array, rows: Array, origin: str) -> Inputs:
    flat = x.reshape(len(x), -1)
    blocks = (flat[chunk] for chunk in chunks(rows, flat.shape[1]))
    least, greatest = zip(*((block.min(0), block.max(0)) for block in blocks), strict=True)
    lows, highs = np.min(least, 0), np.max(greatest, 0)
    if (lows == highs).all():
        raise InputError(f"{origin}: no input varies, so there is nothing to learn from.")
    is_8bit, sample = x.dtype == np.uint8, thinned(rows, FRAMED_IMAGES)
    return structs.replace(
        inputs,
        framing=framing.measure(x[sample]) if inputs.image and is_8bit else None,
        size=flat.shape[1],
        is_8bit=is_8bit,
        range=[float(lows.min()), float(highs.max())],
        constant=np.flatnonzero(lows == highs).tolist(),
    )


def _seen_in_training(x: Array, splits: Splits, blocks: dict[str, slice] | None) -> Array | None:
    """Per test row, whether it repeats a row that the model learns from, other than by chance."""
    flat = x.reshape(len(x), -1)
    codes = copies.codes(flat)
    seen = np.isin(codes[splits.test], codes[splits.learning])
    if not seen.any():
        return None
    chance = copies.by_chance(flat, None if blocks is None else list(blocks.values()))
    expected = np.isin(chance[splits.test], chance[splits.learning]).sum()
    return seen if seen.sum() > 2 * expected else None
