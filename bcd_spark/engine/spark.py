"""Runs a step on every block of a cluster, as one Python pass and one shuffle.

All of a step's outputs go into that shuffle, those that stay in their block included, and the
next step reads the ones that it names. An output that stays in use is cached.
"""

import logging
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from bcd_spark.engine import tasks
from bcd_spark.engine.checkpoints import Checkpoints, Entry
from bcd_spark.engine.codec import decode
from bcd_spark.engine.frames import Slot, cut
from bcd_spark.engine.jvm import Jvm, Pass
from bcd_spark.engine.steps import Done, Out, Runner, Shards, chunks
from bcd_spark.errors import InputError

log = logging.getLogger(__name__)

# A checkpoint is also due once the shuffle files on disk exceed both of these.
STALE_BYTES = 8 << 30
STALE_PER_LIVE_BYTE = 20
# An iteration's own state is read by its next steps and then dropped, so a copy would not pay.
PASSING_STEPS = 2


class SparkShards(Shards):
    def __init__(self, slot: Slot, output: tasks.Output, size: int) -> None:
        self.slot, self.output, self.size = slot, output, size
        self.shuffled: Any = None  # the shuffle that holds it; None while a run is replayed
        self.channel = slot[1]
        self.reads = 0
        self.saved_in: str | None = None


class SparkRunner(Runner):
    distributed = True

    def __init__(self, spark: SparkSession, blocks: int, checkpoints: Checkpoints) -> None:
        self.blocks = blocks
        self._jvm = Jvm(spark, blocks)
        self._checkpoints = checkpoints
        self._reports = spark.sparkContext.accumulator({}, tasks.Reports())
        self._steps = 0
        self._live: weakref.WeakValueDictionary[Slot, SparkShards] = weakref.WeakValueDictionary()
        self._cached: dict[Slot, Any] = {}
        self._exported: list[SparkShards] = []
        self._step_shuffles: list[Any] = []
        self._reloads: dict[str, Any] = {}
        self._bytes_at_checkpoint = 0

    def step(self, function: Callable[..., Out], /, *inputs: Any, **constants: Any) -> Done:
        def plan(task: tasks.Task) -> tuple[Any, Pass]:
            wanted = [
                tasks.Wanted(v.slot, v.output.mail) if isinstance(v, SparkShards) else v
                for v in inputs
            ]
            held = [value for value in inputs if isinstance(value, SparkShards)]
            return self._stream(held), partial(task.step, wanted)

        return self._run(function, constants, plan)

    def scan(self, function: Callable[..., Out], table: Any, /, **constants: Any) -> Done:
        def plan(task: tasks.Task) -> tuple[Any, Pass]:
            if not isinstance(table, pa.Table):
                schema, stream = self._jvm.arrow_batches(table)
                return stream, partial(task.scan, schema)
            # A bare record batch cannot carry a dictionary.
            plain = pa.schema(
                field.with_type(field.type.value_type)
                if pa.types.is_dictionary(field.type)
                else field
                for field in table.schema
            )
            pieces = chunks(table.cast(plain))
            batches = [b.serialize().to_pybytes() for piece in pieces for b in piece.to_batches()]
            return self._jvm.parallelize(batches, len(pieces)), partial(task.scan, plain)

        return self._run(function, constants, plan)

    def export(self, tables: Shards) -> DataFrame:
        assert isinstance(tables, SparkShards) and tables.output.empty_table is not None
        self._exported.append(tables)
        schema = tables.output.empty_table.schema
        return _decoded(self._jvm, self._stream([tables]), tables.slot, schema)

    def close(self) -> None:
        try:
            self._uncache(list(self._cached))
            for shuffled in [*self._step_shuffles, *self._reloads.values()]:
                self._jvm.remove_shuffle(shuffled)
        finally:
            self._step_shuffles, self._reloads, self._exported = [], {}, []
            self._checkpoints.remove()

    def _run(
        self,
        function: Callable[..., Out],
        constants: dict[str, Any],
        plan: Callable[[tasks.Task], tuple[Any, Pass]],
    ) -> Done:
        number, name = self._steps, getattr(function, "__qualname__", "")
        shuffled = None
        packed = self._checkpoints.replay(number, name)
        if packed is None:
            self._uncache([slot for slot in self._cached if slot not in self._live])
            if self._checkpoint_is_due():
                self._checkpoint()
            task = tasks.Task(number, self.blocks, function, constants, self._reports)
            shuffled = self._jvm.shuffle(*plan(task))
            self._step_shuffles.append(shuffled)
            self._jvm.write_shuffle(shuffled)
            received, self._reports.value = self._reports.value, {}
            packed = [received[key] for key in sorted(received) if key[0] == number]
            self._checkpoints.record(Entry(name, packed))
        self._steps += 1
        reports: list[tasks.Report] = [decode(report) for report in packed]
        for report in reports:
            if report.error is not None:
                raise InputError(report.error)
        outputs = {}
        for channel, output in enumerate(reports[0].outputs):
            size = sum(report.outputs[channel].size for report in reports)
            shards = SparkShards((number, channel), output, size)
            shards.shuffled = shuffled
            outputs[output.name] = self._live[shards.slot] = shards
            self.shuffled_bytes += size
        if shuffled is None:
            self._bytes_at_checkpoint = self.shuffled_bytes
        log.debug("step %d, %s: %s bytes", number, name, {n: s.size for n, s in outputs.items()})
        return Done([report.stats for report in reports], outputs)

    def _stream(self, inputs: list[SparkShards]) -> Any:
        """The frames of these values, each block's in one partition."""
        if any(shards.shuffled is None for shards in inputs):
            self._reload(self._checkpoints.folders)
        sources, fresh = [], defaultdict(list)
        for shards in {shards.slot: shards for shards in inputs}.values():
            shards.reads += 1
            lasting = shards.reads > 1 and self._steps - shards.slot[0] > PASSING_STEPS
            if lasting and shards.slot not in self._cached:
                alone = self._jvm.channels(shards.shuffled, shards.channel, shards.channel)
                self._cached[shards.slot] = self._jvm.cache(alone)
            if shards.slot in self._cached:
                sources.append(self._cached[shards.slot])
            else:
                fresh[id(shards.shuffled)].append(shards)
        for siblings in fresh.values():
            # Neighbouring channels come out of one read of their shuffle.
            channels = {shards.channel for shards in siblings}
            firsts = sorted(channel for channel in channels if channel - 1 not in channels)
            lasts = sorted(channel for channel in channels if channel + 1 not in channels)
            sources += [
                self._jvm.channels(siblings[0].shuffled, *run) for run in zip(firsts, lasts)
            ]
        return self._jvm.together(sources)

    def _uncache(self, slots: list[Slot]) -> None:
        for slot in slots:
            self._cached.pop(slot).unpersist(False)

    def _checkpoint_is_due(self) -> bool:
        live = sum(shards.size for shards in self._live.values())
        stale = self.shuffled_bytes - self._bytes_at_checkpoint
        due = self._checkpoints.due or stale > max(STALE_BYTES, STALE_PER_LIVE_BYTE * live)
        # An exported table reads its shuffle, so that must stay.
        return due and not self._exported

    def _checkpoint(self) -> None:
        """Save what is still in use, start its lineage again from the files, and drop the rest."""
        live = list(self._live.values())
        unsaved = [shards for shards in live if shards.saved_in is None]
        kept = {shards.saved_in for shards in live if shards.saved_in is not None}
        for shards in unsaved:
            shards.reads = 0  # saving is no reason to cache
        frames = self._jvm.to_frame(self._stream(unsaved))
        self._checkpoints.save(frames, [shards.slot for shards in unsaved], kept)
        self._uncache([shards.slot for shards in unsaved if shards.slot in self._cached])
        stale = [self._reloads.pop(name) for name in list(self._reloads) if name not in kept]
        self._reload(self._checkpoints.folders)
        for shuffled in self._step_shuffles + stale:
            self._jvm.remove_shuffle(shuffled)
        self._step_shuffles, self._bytes_at_checkpoint = [], self.shuffled_bytes

    def _reload(self, folders: dict[str, list[Slot]]) -> None:
        for name, slots in folders.items():
            if name in self._reloads:
                continue
            channels = {slot: channel for channel, slot in enumerate(slots)}
            stream = self._jvm.from_frame(self._checkpoints.read(name))
            self._reloads[name] = self._jvm.shuffle(stream, partial(tasks.readdress, channels))
            for slot, channel in channels.items():
                if (shards := self._live.get(slot)) is not None:
                    shards.shuffled, shards.channel = self._reloads[name], channel
                    shards.saved_in, shards.reads = name, 0


def spark_types(schema: pa.Schema) -> pa.Schema:
    """The nearest types that Spark has: it knows no unsigned, large or fixed-size ones."""

    def nearest(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_large_string(kind) or pa.types.is_null(kind):
            return pa.string()
        if pa.types.is_unsigned_integer(kind):
            return pa.decimal128(20, 0) if kind.bit_width == 64 else pa.int64()
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return pa.list_(nearest(kind.value_type))
        return kind

    return pa.schema((field.name, nearest(field.type)) for field in schema)


def to_frame(table: pa.Table, spark: SparkSession) -> DataFrame:
    """A table on the driver as a DataFrame."""
    jvm, slot = Jvm(spark, 1), (0, 0)
    stream = jvm.parallelize(list(cut(table, slot, (0, 0), 0)), 1)
    return _decoded(jvm, stream, slot, table.schema)


def _decoded(jvm: Jvm, stream: Any, slot: Slot, schema: pa.Schema) -> DataFrame:
    types = from_arrow_schema(spark_types(schema))
    batches = partial(tasks.table_batches, slot, to_arrow_schema(types))
    return jvm.from_arrow_batches(jvm.through_python(stream, batches), types)
