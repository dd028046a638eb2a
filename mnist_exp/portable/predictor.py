"""All that stands between raw inputs and a prediction, as one value: the content of inputs.json."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

FORMAT = 2
TaskName = Literal["classification", "regression"]


class NumberColumn(Struct, frozen=True, tag_field="kind", tag="number"):
    name: str
    origin: float  # taken off each value, where float32 would lose the differences
    fill: float  # stands in for a gap
    flag: bool  # whether a second input marks the gaps
    missing: list[str] = []  # markers of gaps, such as -999
    # What training saw. None where that was not recorded.
    gap_share: float | None = None
    low: float | None = None
    high: float | None = None
    decimal: str | None = None
    is_grouped: bool = False  # whether it had thousands marks
    is_whole: bool = False


class DateColumn(NumberColumn, frozen=True, tag="date"):
    day_first: bool | None = None  # for 01/02/2024; None where training had no such date
    cycles: list[Literal["hour", "weekday", "month"]] = []  # each adds a sine and a cosine


class CategoryColumn(Struct, frozen=True, tag_field="kind", tag="category"):
    name: str
    values: list[str]  # an input for each
    missing: list[str] = []
    # An unknown value is each of the known ones at its share, so that it tips no prediction.
    # With no shares it sets no input, as the rare values did in training.
    shares: list[float] = []
    gap_share: float | None = None
    other_share: float = 0.0  # of training rows with a value that is not listed


Column = NumberColumn | DateColumn | CategoryColumn


def is_taken_as_it_is(column: Column) -> bool:
    """Whether it is a number that becomes one input, unchanged."""
    return type(column) is NumberColumn and not (column.flag or column.origin)


class Framing(Struct, frozen=True):
    """How grey subjects on a plain ground sit in the training images. Lengths are in pixels."""

    light: bool  # whether the ground is white
    side: float
    side_range: list[float]
    centre: list[float]
    centre_spread: float
    stroke: float


class Inputs(Struct, frozen=True, kw_only=True):
    """How raw examples become a network's inputs, and what its outputs stand for."""

    task: TaskName
    classes: list[str]  # empty for regression
    positive: int | None = None  # of two classes
    label: str | None = None
    time: str | None = None
    id: str | None = None
    header: list[str] = []  # every column of the training table, in order
    decimal: str | None = None
    columns: list[Column] | None = None  # None unless it learned from a table
    image: list[int] | None = None  # height, width, channels
    framing: Framing | None = None
    transposed: bool = False  # whether IDX files of EMNIST were turned upright
    white: float | None = None  # of pictures with more than 8 bits
    size: int = 0
    is_8bit: bool = False
    range: list[float] = []  # the least and the greatest input in training
    constant: list[int] | None = None  # the inputs that never varied in training, if known

    @property
    def is_table(self) -> bool:
        return bool(self.columns) and not self.image


class Temperature(Struct, frozen=True, tag_field="kind", tag="temperature"):
    """Probabilities are the softmax of the raw outputs over this, plus each class's offset."""

    temperature: float
    offsets: list[float] = []


class TargetScale(Struct, frozen=True, tag_field="kind", tag="standard"):
    """A prediction is `output * deviation + mean`."""

    mean: float
    deviation: float


class LogScale(TargetScale, frozen=True, tag="log"):
    """`output * deviation + mean`, held below `ceiling`, is the log of prediction plus `shift`."""

    shift: float
    ceiling: float


Calibration = Temperature | TargetScale | LogScale


class Decision(Struct, frozen=True):
    """From probabilities to a label. With neither field, it is the likeliest class."""

    shares: list[float] = []  # the likeliest after dividing by these
    threshold: float | None = None  # the positive class, from this probability up


class Predictor(Inputs, frozen=True, kw_only=True):
    """model.keras applies the weights and the calibration. The rest is applied from here."""

    format: int = FORMAT
    calibration: Calibration | None = None
    decision: Decision = Decision()
    weights_hash: str = ""
    model_sha256: str = ""  # of model.keras

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        calibration: Calibration,
        decision: Decision,
        weights_hash: str,
        model: bytes,
    ) -> "Predictor":
        return cls(
            **{name: getattr(inputs, name) for name in Inputs.__struct_fields__},
            calibration=calibration,
            decision=decision,
            weights_hash=weights_hash,
            model_sha256=hashlib.sha256(model).hexdigest(),
        )

    @property
    def digest(self) -> str:
        """Equal for predictors that give the same predictions."""
        return content_hash(msgspec.to_builtins(self))

    def to_json(self) -> bytes:
        content = msgspec.to_builtins(self) | {"hash": self.digest}
        return msgspec.json.format(msgspec.json.encode(content), indent=1)


def content_hash(content: dict[str, Any]) -> str:
    # Keras writes the time into its file, so the same weights never give the same bytes twice.
    hashed = {key: value for key, value in content.items() if key not in ("hash", "model_sha256")}
    return hashlib.sha256(msgspec.json.encode(hashed, order="sorted")).hexdigest()
