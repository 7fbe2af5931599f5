"""Moves bytes through Spark's JVM. Every call below PySpark's public surface is in this file.

The public route from a DataFrame to a shuffle crosses into Python twice and pickles each way,
and it cannot run a map stage alone or pick one output from a shuffle.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark import RDD
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from bcd_spark.engine.frames import channel_key

Pass = Callable[[int, Iterable[bytes]], Iterator[bytes]]


class Jvm:
    """`Stream` is a JavaRDD of byte arrays, and `Shuffled` a JavaPairRDD of keyed frames."""

    def __init__(self, spark: SparkSession, blocks: int) -> None:
        self.spark = spark
        self._context: Any = spark.sparkContext
        self._scala = self._context._jsc.sc()
        # Each name costs py4j several round trips, so they are looked up once.
        jvm: Any = self._context._jvm
        self._partitioner = jvm.PythonPartitioner(blocks, 0)
        self._pairwise, self._pairs = jvm.PairwiseRDD, jvm.org.apache.spark.api.java.JavaPairRDD
        self._ordered = jvm.org.apache.spark.rdd.OrderedRDDFunctions
        self._ordering = getattr(getattr(jvm.scala.math, "Ordering$Long$"), "MODULE$")
        self._binary = jvm.org.apache.spark.sql.Encoders.BINARY()
        self._level = jvm.org.apache.spark.storage.StorageLevel.MEMORY_AND_DISK()
        self._forever = jvm.scala.concurrent.duration.Duration.Inf()
        self._await = jvm.scala.concurrent.Await
        self._blocks = blocks

    def arrow_batches(self, frame: DataFrame) -> tuple[pa.Schema, Any]:
        """A DataFrame's schema, and a stream of its serialised record batches."""
        stream = frame._jdf.toArrowBatchRdd().toJavaRDD()
        if not stream.getNumPartitions():
            stream = self.nothing(1)
        large = self.spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes", "false") == "true"
        wide: dict[str, Any] = {"prefers_large_types": True} if large else {}
        return to_arrow_schema(frame.schema, **wide), stream

    def from_arrow_batches(self, stream: Any, types: StructType) -> DataFrame:
        """The reverse of `arrow_batches`. `mapInArrow` would start Python workers of its own."""
        session: Any = self.spark._jsparkSession
        jvm: Any = self._context._jvm
        convert = jvm.org.apache.spark.sql.api.r.SQLUtils.toDataFrame
        return DataFrame(convert(stream, session.parseDataType(types.json()), session), self.spark)

    def parallelize(self, pieces: Sequence[bytes], tasks: int) -> Any:
        stream = self._context.parallelize(pieces, tasks).map(bytes)
        stream._bypass_serializer = True
        return stream._jrdd

    def nothing(self, tasks: int) -> Any:
        """An empty stream with this many partitions."""
        return self._context._jsc.parallelize([], tasks)

    def through_python(self, stream: Any, python_pass: Pass) -> Any:
        sent: Any = RDD(stream, self._context, NoOpSerializer()).mapPartitionsWithIndex(python_pass)
        sent._bypass_serializer = True
        return sent._jrdd

    def shuffle(self, stream: Any, python_pass: Pass) -> Any:
        """Feed each partition to Python, which yields keys and frames in turn. Lazy."""
        sent = self.through_python(stream, python_pass)
        return self._pairwise(sent.rdd()).asJavaPairRDD().partitionBy(self._partitioner)

    def write_shuffle(self, shuffled: Any) -> None:
        """Run the sending side now. The receiving side runs as part of the next step."""
        self._await.result(self._scala.submitMapStage(_dependency(shuffled)), self._forever)

    def remove_shuffle(self, shuffled: Any) -> None:
        """Delete a shuffle's files now, and not when the driver next collects garbage."""
        cleaner = self._scala.cleaner()
        if cleaner.isDefined():
            cleaner.get().doCleanupShuffle(_dependency(shuffled).shuffleId(), False)

    def channels(self, shuffled: Any, first: int, last: int) -> Any:
        """Only the frames of these outputs, still partitioned by block."""
        key, value = shuffled.kClassTag(), shuffled.vClassTag()
        ordered = self._ordered(shuffled.rdd(), self._ordering, key, value, shuffled.classTag())
        kept = ordered.filterByRange(channel_key(first), channel_key(last, self._blocks))
        return self._pairs(kept, key, value)

    def cache(self, shuffled: Any) -> Any:
        return shuffled.persist(self._level)

    def together(self, shuffled: Sequence[Any]) -> Any:
        """One stream with each block's frames in one partition. Equal partitioners need no move."""
        if not shuffled:
            return self.nothing(self._blocks)
        united = shuffled[0]
        for more in shuffled[1:]:
            united = united.union(more)
        return united.values()

    def to_frame(self, stream: Any) -> DataFrame:
        """A stream as a DataFrame with one binary column."""
        session: Any = self.spark._jsparkSession
        return DataFrame(session.createDataset(stream.rdd(), self._binary).toDF(), self.spark)

    def from_frame(self, frame: DataFrame) -> Any:
        return getattr(frame._jdf, "as")(self._binary).javaRDD()


def _dependency(shuffled: Any) -> Any:
    return shuffled.rdd().dependencies().head()


def count_rows(frame: DataFrame) -> int:
    """`frame.count()` without its shuffle and generated code, which cost a second on first use."""
    return int(frame.select()._jdf.queryExecution().toRdd().count())


def to_arrow(frame: DataFrame) -> pa.Table:
    """Collect a DataFrame."""
    if hasattr(frame, "toArrow"):
        return frame.toArrow()
    spark3: Any = frame
    return pa.Table.from_batches(spark3._collect_as_arrow(), to_arrow_schema(frame.schema))
