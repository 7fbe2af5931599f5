"""Looks for the point of highest merit, moving one coordinate at a time."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

Point = dict[str, Any]

MOST_STEPS = 5  # of one coordinate in one direction


@dataclass
class Search:
    """Each method moves `best`, and does nothing for a coordinate that is not `free`."""

    best: Point
    free: Collection[str]
    merit: Callable[[Point], float]  # asked again and again, so it should remember its answers
    margin: float  # the relative gain below which a move is not worth making

    def pick(self, name: str, values: Iterable[Any]) -> bool:
        """Move to the best of these values, if it is clearly better. Return whether one was."""
        if name not in self.free:
            return False
        now = self.merit(self.best)
        rival = max((self.best | {name: value} for value in values), key=self.merit)
        if better := self.merit(rival) > now + self.margin * abs(now):
            self.best = rival
        return better

    def climb(self, name: str, factor: float) -> bool:
        """Multiply by the factor, or else divide, while that helps. Return whether it did."""
        for step in (factor, 1 / factor) if name in self.free else ():
            taken = 0
            while taken < MOST_STEPS and self.pick(name, [self.best[name] * step]):
                taken += 1
            if taken:
                return True
        return False

    def interpolate(self, name: str, factor: float) -> None:
        """Move to the top of the parabola through the best value and its two neighbours."""
        if name not in self.free:
            return
        points = [self.best | {name: self.best[name] * factor**k} for k in (-1, 0, 1)]
        below, here, above = map(self.merit, points)
        if (bend := 2 * here - below - above) > 0:
            self.best[name] *= factor ** min(max((above - below) / (2 * bend), -1), 1)
