"""Times one in-process call."""

from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

Result = TypeVar("Result")
REPEATS = 3
BUDGET_SECONDS = 5


def timed(call: Callable[[], Result]) -> tuple[float, Result]:
    """Return the call's best time and its result. Short calls are noisy, so they are repeated."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < BUDGET_SECONDS:
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return min(times), result
