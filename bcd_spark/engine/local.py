"""Runs a step on every block in this process, on threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from bcd_spark.engine.steps import Done, Out, Outbox, Part, Runner, Shards, chunks

# Below this, handing half of a scan to another thread costs more than it saves.
ROWS_PER_THREAD = 200_000


def available_cores() -> int:
    """The cores that this process may use, which in a container is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalShards(Shards):
    def __init__(self, values: list[Any]) -> None:
        self.values = values


class LocalRunner(Runner):
    distributed = False

    def __init__(self, blocks: int = 1) -> None:
        self.blocks = blocks
        self._cores = available_cores()
        self._pool = ThreadPoolExecutor(self._cores)
        self._blas = ThreadpoolController()

    def step(self, function: Callable[..., Out], /, *inputs: Any, **constants: Any) -> Done:
        def call(part: Part) -> Out:
            own = [v.values[part.index] if isinstance(v, LocalShards) else v for v in inputs]
            return function(part, *own, **constants)

        return self._run(call, self.blocks)

    def scan(self, function: Callable[..., Out], table: pa.Table, /, **constants: Any) -> Done:
        pieces = chunks(table, min(self._cores, 1 + table.num_rows // ROWS_PER_THREAD))
        return self._run(lambda part: function(part, pieces[part.index], **constants), len(pieces))

    def export(self, tables: Shards) -> pa.Table:
        assert isinstance(tables, LocalShards)
        return pa.concat_tables(tables.values)

    def close(self) -> None:
        self._pool.shutdown()

    def _run(self, call: Callable[[Part], Out], tasks: int) -> Done:
        threads = max(1, self._cores // tasks)
        parts = [Part(index, self.blocks, threads) for index in range(tasks)]
        # Steps use their threads through `Part`, and BLAS's own would only spin beside them.
        with self._blas.limit(limits=1):
            outs = list(self._pool.map(call, parts) if tasks > 1 else map(call, parts))
        outputs = {
            name: self._deliver([out.outputs[name] for out in outs]) for name in outs[0].outputs
        }
        return Done([out.stats for out in outs], outputs)

    def _deliver(self, values: list[Any]) -> LocalShards:
        if isinstance(values[0], Outbox):
            values = [[box[to] for box in values if to in box] for to in range(self.blocks)]
        return LocalShards(values)
