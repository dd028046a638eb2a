"""Where a model goes wrong on the test set, as the store keeps it and the report draws it."""

from msgspec import Struct


class Mistake(Struct, frozen=True):
    label: int
    guess: int
    confidence: float
    pixels: bytes  # 8-bit, in the shape of the data's images


class Confusion(Struct, frozen=True, tag="confusion"):
    counts: list[list[int]]  # [label][guess]
    mistakes: list[Mistake]  # the surest ones


class Residuals(Struct, frozen=True, tag="residuals"):
    """Of the test examples, or an even sample of them."""

    true: list[float]
    predicted: list[float]


Errors = Confusion | Residuals
