"""What a superstep is. Methods are written against this file and run on either runner.

    def sweep(part, edges, route, state, inbox, *, damping):
        ...
        return Out(stats=change, state=new, inbox=route.send(new))

    done = runner.step(sweep, edges, route, done.state, done.inbox, damping=0.3)

A step runs once in every block. It never modifies its inputs, so Spark can retry it. Its outputs
stay in the blocks, and the driver holds only handles to them. What it returns may be built of
NumPy arrays, Arrow arrays and tables, plain values, tuples, lists, dicts and dataclasses.

The driver's side of a method must be deterministic as well: a killed run resumes by replaying it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from math import inf
from typing import Any, TypeVar

import pyarrow as pa

Value = TypeVar("Value")

# A table is scanned in chunks of about this size: large enough that a message is worth its header.
CHUNK_ROWS = 4_000_000
CHUNK_BYTES = 64 << 20


@dataclass(frozen=True)
class Part:
    """Where a step is running."""

    index: int
    blocks: int
    threads: int = 1

    def split(
        self, work: Callable[[int, int], Value], count: int, cost: float = inf
    ) -> list[Value]:
        """Call `work(start, stop)` on ranges that cover `range(count)`, on this task's threads.

        `cost` is a rough count of operations. Little work is not worth starting threads for.
        """
        if self.threads == 1 or cost < 500_000:
            return [work(0, count)]
        pieces = max(1, min(count, 4 * self.threads))
        bounds = [count * piece // pieces for piece in range(pieces + 1)]
        return self.each(work, bounds[:-1], bounds[1:])

    def each(self, work: Callable[..., Value], *arguments: Sequence[Any]) -> list[Value]:
        """`map` on this task's threads."""
        if self.threads == 1:
            return list(map(work, *arguments))
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, *arguments))


class Outbox(dict[int, Any]):
    """Messages by destination block. Each block gets a list of them, in the senders' order."""


class Out:
    """What a step returns: small `stats` for the driver, and named outputs.

    An `Outbox` is delivered. Any other output stays in its block. Every block must return the
    same names in the same order.
    """

    def __init__(self, stats: Any = None, **outputs: Any) -> None:
        self.stats = stats
        self.outputs = outputs


class Shards:
    """The driver's handle on a value in each block. The storage goes when the handle does."""


class Done:
    """A finished step: `stats` in block order, and a `Shards` attribute for each named output."""

    def __init__(self, stats: list[Any], outputs: dict[str, Any]) -> None:
        self.stats = stats
        self.outputs = outputs

    def __getattr__(self, name: str) -> Shards:
        if name not in vars(self).get("outputs", ()):
            raise AttributeError(f"The step has no output called {name!r}.")
        return self.outputs[name]

    @property
    def total(self) -> Any:
        """The stats added up in block order, through tuples and dicts."""
        return reduce(_add, self.stats)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, dict):
        return left | {key: _add(left[key], v) if key in left else v for key, v in right.items()}
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(_add, left, right))
    return left + right


class Runner(ABC):
    """Runs steps on every block."""

    blocks: int
    distributed: bool
    shuffled_bytes = 0

    @abstractmethod
    def step(self, function: Callable[..., Out], /, *inputs: Any, **constants: Any) -> Done:
        """Call `function(part, *inputs, **constants)` in each block.

        Among `inputs`, each `Shards` becomes the block's own value. All else is sent to every
        block, so it must be small.
        """

    @abstractmethod
    def scan(self, function: Callable[..., Out], table: Any, /, **constants: Any) -> Done:
        """Call `function(part, chunk, **constants)` on Arrow chunks that cover a table.

        Every output must be an `Outbox`. There is at least one chunk. Where the chunks start,
        and so the order of `stats` and of each inbox, depends on the files: use neither.
        """

    @abstractmethod
    def export(self, tables: Shards) -> Any:
        """Each block's Arrow table as one table of this runner's kind. Call after the last step."""

    @abstractmethod
    def close(self) -> None:
        """Free all storage, that of exported tables included."""

    def collect(self, shards: Shards) -> list[Any]:
        """Bring every block's value to the driver. The caller must know that they are small."""
        return self.step(_report, shards).stats

    def deal(self, values: Sequence[Any]) -> Shards:
        """Give `values[b]` to block b. They pass through every block, so they must be small."""
        return self.step(_pick, values=list(values)).value


def _report(part: Part, value: Any) -> Out:
    return Out(stats=value)


def _pick(part: Part, *, values: list[Any]) -> Out:
    return Out(value=values[part.index])


def chunks(table: pa.Table, least: int = 1) -> list[pa.Table]:
    """Cut a table that is in memory into `least` or more chunks."""
    count = max(least, -(-table.num_rows // CHUNK_ROWS), -(-table.nbytes // CHUNK_BYTES))
    rows = max(1, -(-table.num_rows // count))
    return [table.slice(start, rows) for start in range(0, max(1, table.num_rows), rows)]
