"""A function that returns a score, or yields one after another."""

import math
import time
import uuid
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from mnist_exp.portable import own_code
from mnist_exp.portable.own_code import Code
from mnist_exp.portable.predictor import TargetScale
from mnist_exp.spec.params import Config, as_plain
from mnist_exp.spec.space import Space
from mnist_exp.spec.sweep import Goal, badness
from mnist_exp.trainers import faults
from mnist_exp.trainers.plan import MOST_YIELDS, OpenPlan, Plan
from mnist_exp.trainers.protocol import Environment, Leg
from mnist_exp.trainers.reports import LegReport, Outcome, Point

LIVE_SECONDS = 1.0  # a leg ends at the first yield after so long, which keeps curves live
AS_IT_IS = TargetScale(0.0, 1.0)


@dataclass(frozen=True)
class Bookmark:
    """A generator cannot leave its process, so a run's state only says where it stands."""

    call: str
    step: int


@dataclass
class _Call:
    results: Generator[Any, None, None]
    uid: str = field(default_factory=lambda: uuid.uuid4().hex)
    step: int = 0
    kept: Point | None = None


_calls: list[_Call] = []  # the one that this worker holds


@dataclass(frozen=True)
class ObjectiveTrainer:
    code: Code
    metric: str
    goal: Goal

    environment: ClassVar = Environment(
        preload="mnist_exp.trainers.objective.trainer",
        variables={"PYTHONUNBUFFERED": "1"},
        runs_own_code=True,
        holds_runs=True,
    )

    def load(self) -> None:
        with suppress(*faults.FAULTS):  # the leg meets it again, and reports it
            own_code.load(self.code)

    def first_guesses(self, space: Space) -> list[Config]:
        return []

    def plan(self, config: Config) -> Plan:
        return OpenPlan()

    def run_leg(self, leg: Leg, state: Bookmark | None) -> tuple[LegReport, Bookmark | None]:
        """Where the run's worker was lost, the function starts over, and catches up first."""
        call, known = self._call_of(leg, state), state.step if state else 0
        began = time.perf_counter()
        points: list[Point] = []
        try:
            for result in call.results:
                call.step += 1
                point = Point(call.step, call.step, call.step, time.time(), self._values(result))
                if self.metric not in point.values:
                    reason = f"{self.metric} stopped being finite at step {call.step:,}"
                    return LegReport(points, time.perf_counter() - began, reason), None
                if leg.config.get("keep") == "last" or self._beats(point, call.kept):
                    call.kept = point
                if call.step <= known:
                    continue
                points.append(point)
                seconds = time.perf_counter() - began
                if isinstance(result, _Returned) or call.step == MOST_YIELDS:
                    break
                if call.step >= leg.stop or seconds > LIVE_SECONDS:
                    return LegReport(points, seconds), Bookmark(call.uid, call.step)
            if call.kept is None:
                raise faults.Misuse("it yielded nothing. Yield a score at least once")
        except faults.FAULTS as error:
            return faults.failure(error, points, began), None
        kept = call.kept
        outcome = Outcome(kept.values[self.metric], 0.0, 0.0, kept.values, AS_IT_IS, kept.epoch, "")
        return LegReport(points, time.perf_counter() - began, outcome=outcome), None

    def save(self, config: Config, state: None) -> bytes:
        return b""

    @staticmethod
    def holds(saved: bytes, expected_hash: str) -> bool:
        return True

    def _call_of(self, leg: Leg, state: Bookmark | None) -> _Call:
        if _calls and state == Bookmark(_calls[0].uid, _calls[0].step):
            return _calls[0]
        if _calls:
            with suppress(*faults.FAULTS):  # its trial was pruned, and has ended
                _calls.pop().results.close()
        _calls.append(_Call(self._results(leg)))
        return _calls[0]

    def _results(self, leg: Leg) -> Generator[Any, None, None]:
        params = {name: value for name, value in as_plain(leg.config).items() if name != "keep"}
        found = own_code.load(self.code)(params, leg.seed)
        if isinstance(found, Iterator):
            yield from found
        else:
            yield _Returned(found)

    def _values(self, result: Any) -> dict[str, float]:
        """Those that are finite numbers."""
        result = result.value if isinstance(result, _Returned) else result
        given = result if isinstance(result, Mapping) else {self.metric: result}
        numbers = {str(name): _as_number(value) for name, value in given.items()}
        if self.metric not in numbers:
            names = ", ".join(f"`{name}`" for name in list(numbers)[:10]) or "nothing"
            raise faults.Misuse(
                f"it gave {names}, but not `{self.metric}`. Name one under `metric`"
            )
        if numbers[self.metric] is None:
            kind = type(given[self.metric]).__name__
            raise faults.Misuse(f"it gave a {kind}. Return or yield a number, or a mapping of them")
        return {name: n for name, n in numbers.items() if n is not None and math.isfinite(n)}

    def _beats(self, point: Point, kept: Point | None) -> bool:
        scores = (each.values[self.metric] for each in (point, kept or point))
        own, other = (badness(self.goal, score) for score in scores)
        return kept is None or own < other


@dataclass(frozen=True)
class _Returned:
    value: Any


def _as_number(value: Any) -> float | None:
    """NumPy's and PyTorch's scalars too."""
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, RuntimeError):
        return None


def check(_: object, code: Code) -> None:
    """A job for a worker, before any trial."""
    faults.checked(code, "params", "seed")
