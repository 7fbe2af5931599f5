"""What every baseline returns, and how it refuses."""

from dataclasses import dataclass

from bcd_spark.engine.kernels import Array
from bcd_spark.errors import InputError


@dataclass(frozen=True, eq=False)
class Partition:
    """A row and a column with the same label share a community. A label may go unused."""

    rows: Array
    columns: Array
    iterations: int
    converged: bool


def refuse_above(limit: int, size: int, what: str, method: str) -> None:
    if size > limit:
        raise InputError(
            f"--method {method} runs on the driver and takes at most {limit:,} {what}; "
            f"this input has {size:,}. Use --method auto, which has no such limit."
        )
