"""Counts a method's iterations, reports them, and says when to stop."""

from dataclasses import dataclass, field

from bcd_spark.options import Settings
from bcd_spark.run import Run


@dataclass
class Loop:
    run: Run
    name: str
    most: int
    tolerance: float
    changes: list[float] = field(default_factory=list)  # one for each iteration
    converged: bool = False

    @staticmethod
    def of(run: Run, settings: Settings, name: str, most: int, tolerance: float) -> "Loop":
        """With the user's limits, or else these."""
        tolerance = tolerance if settings.tolerance is None else settings.tolerance
        return Loop(run, name, settings.iterations or most, tolerance)

    @property
    def count(self) -> int:
        return len(self.changes)

    @property
    def finished(self) -> bool:
        """A tolerance of 0 runs every iteration."""
        return self.count >= self.most or (self.converged and self.tolerance > 0)

    def record(self, change: float, spreading: bool = False) -> None:
        """While evidence is `spreading` to new nodes, no change is small enough."""
        self.changes.append(change)
        self.converged = bool(change <= self.tolerance and not spreading)
        message = f"{self.name}, iteration {self.count}: change {change:.2g}"
        self.run.progress(message, self.count, self.most)
