"""The executor's side of a superstep: frames in, one call, frames and a small report out."""

import gc
import sys
import zipimport
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pyspark import AccumulatorParam, TaskContext
from threadpoolctl import ThreadpoolController

from bcd_spark.engine import frames
from bcd_spark.engine.codec import pack
from bcd_spark.engine.frames import Sender, Slot
from bcd_spark.engine.steps import CHUNK_BYTES, CHUNK_ROWS, Out, Outbox, Part
from bcd_spark.errors import InputError

# Spark decodes a record batch whole, on the heap.
BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Wanted:
    """Stands for a `Shards` among a step's inputs."""

    slot: Slot
    mail: bool


@dataclass(frozen=True)
class Output:
    """What the driver learns of one named output."""

    name: str
    mail: bool
    size: int
    empty_table: pa.Table | None  # the schema, if the output is a table


@dataclass(frozen=True)
class Report:
    stats: Any
    outputs: list[Output]
    error: str | None = None


class Reports(AccumulatorParam[dict[Any, bytes]]):
    """Reports by step and sender, so that a task that runs twice counts once."""

    def zero(self, value: dict[Any, bytes]) -> dict[Any, bytes]:
        return {}

    def addInPlace(self, seen: dict[Any, bytes], more: dict[Any, bytes]) -> dict[Any, bytes]:
        seen.update(more)
        return seen


@dataclass(frozen=True)
class Task:
    number: int
    blocks: int
    function: Callable[..., Out]
    constants: dict[str, Any]
    reports: Any

    def step(self, inputs: list[Any], index: int, received: Iterable[bytes]) -> Iterator[bytes]:
        values = frames.assemble(received)

        def own(value: Any) -> Any:
            if not isinstance(value, Wanted):
                return value
            return values[value.slot] if value.mail else values[value.slot][0]

        return self._call((index, 0), list(map(own, inputs)))

    def scan(self, schema: pa.Schema, index: int, batches: Iterable[bytes]) -> Iterator[bytes]:
        for number, chunk in enumerate(_gather_chunks(schema, batches, even_if_empty=index == 0)):
            yield from self._call((index, number), [chunk])

    def _call(self, sender: Sender, inputs: list[Any]) -> Iterator[bytes]:
        context = TaskContext.get()
        threads = max(1, int(context.cpus())) if context else 1
        try:
            with _settled(len(sys.modules)).limit(limits=threads):
                out = self.function(
                    Part(sender[0], self.blocks, threads), *inputs, **self.constants
                )
        except InputError as error:
            # Raised here it would be retried, and reach the user inside a Java stack trace.
            self.reports.add({(self.number, sender): pack(Report(None, [], str(error)))})
            return
        outputs = []
        for channel, (name, value) in enumerate(out.outputs.items()):
            mail, size = isinstance(value, Outbox), 0
            for destination, message in value.items() if mail else [(sender[0], value)]:
                for frame in frames.cut(message, (self.number, channel), sender, destination):
                    size += len(frame)
                    yield from frames.keyed(frame, channel)
            empty = value.schema.empty_table() if isinstance(value, pa.Table) else None
            outputs.append(Output(name, mail, size, empty))
        self.reports.add({(self.number, sender): pack(Report(out.stats, outputs))})


def _gather_chunks(
    schema: pa.Schema, batches: Iterable[bytes], even_if_empty: bool
) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(pa.ipc.read_record_batch(pa.py_buffer(batch), schema))
        rows, size = rows + held[-1].num_rows, size + len(batch)
        if rows >= CHUNK_ROWS or size >= CHUNK_BYTES:
            yield pa.Table.from_batches(held, schema)
            held, rows, size, even_if_empty = [], 0, 0, False
    if held or even_if_empty:
        yield pa.Table.from_batches(held, schema)


@lru_cache(maxsize=1)
def _settled(module_count: int) -> ThreadpoolController:
    """After any import, spare this worker the two costs that PySpark adds to every task.

    It rereads the directory of every zip that has an importer, and collects garbage over all of
    numba's objects. Importers come back on demand, and frozen objects are still reference-counted.
    """
    controller = ThreadpoolController()
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
    gc.freeze()
    return controller


def readdress(channels: dict[Slot, int], _index: int, saved: Iterable[bytes]) -> Iterator[bytes]:
    """Send a checkpoint's frames back to their blocks."""
    for frame in saved:
        yield from frames.keyed(frame, channels[frames.slot_of(frame)])


def table_batches(
    slot: Slot, schema: pa.Schema, _index: int, received: Iterable[bytes]
) -> Iterator[bytes]:
    """A block's table from its frames, as record batches in the types that Spark expects."""
    for table in frames.assemble(received)[slot]:
        rows = max(1, BATCH_BYTES * table.num_rows // max(1, table.nbytes))
        for start in range(0, table.num_rows, rows):
            for batch in table.slice(start, rows).cast(schema).to_batches():
                yield batch.serialize().to_pybytes()
