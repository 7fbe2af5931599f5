"""What is compared. A row is a function from a session to the figures it found."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.scores import Figures
from benchmarks.session import Session


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    target: float | None  # None for a figure that is only reported
    detail: str = ""
    at_most: bool = False

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        # Quality targets are stated to four places.
        value = round(self.value, 4)
        return value <= self.target if self.at_most else value >= self.target


Row = Callable[[Session], Iterator[Figure]]


def speedup(ours: Figures, peer: Figures, name: str, target: float, key: str = "seconds") -> Figure:
    detail = f"{ours.get(key, ours['seconds']):.2f} s; {name} {peer[key]:.2f} s"
    return Figure("times faster", peer[key] / ours.get(key, ours["seconds"]), target, detail)


def quality(score: str, ours: Figures, target: float | None, peers: dict[str, Figures]) -> Figure:
    detail = "; ".join(f"{name} {figures[score]:.4f}" for name, figures in peers.items())
    return Figure(score, ours[score], target, detail, at_most=score == "rmse")


def cost(what: str, ours: Figures, base: Figures, limit: float, key: str = "seconds") -> Figure:
    detail = f"{ours[key]:.1f} against {base[key]:.1f}"
    return Figure(what, ours[key] / base[key], limit, detail, at_most=True)
