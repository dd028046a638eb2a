"""A report's charts are drawn in parts, side by side, and then put into the page."""

from typing import Literal, NamedTuple

Part = Literal["search", "params", "test"]
Charts = dict[str, list[str]]  # pictures, by their place in the template


class Sketch(NamedTuple):
    charts: Charts
    importance: dict[str, float]  # of the params, if these charts show it

    def merged(self, other: "Sketch") -> "Sketch":
        return Sketch(self.charts | other.charts, self.importance | other.importance)
