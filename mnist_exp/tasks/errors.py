"""Where a model goes wrong on the test set, as the store keeps it and the report draws it."""

from msgspec import Struct


class Mistake(Struct, frozen=True):
    label: int
    guess: int
    confidence: float
    pixels: bytes  # 8-bit, in the shape of the data's images
    place: int = 0  # among the test rows
    name: str = ""  # its file or row


class Curve(Struct, frozen=True):
    x: list[float]
    y: list[float]


class Confusion(Struct, frozen=True, tag="confusion"):
    counts: list[list[int]]  # [label][guess]
    mistakes: list[Mistake]  # the surest ones
    reliability: Curve | None = None  # probability, and how often it came true
    precision_recall: Curve | None = None  # recall, and precision; for two classes


class Residuals(Struct, frozen=True, tag="residuals"):
    """Of the test examples, or an even sample of them."""

    true: list[float]
    predicted: list[float]


Errors = Confusion | Residuals
