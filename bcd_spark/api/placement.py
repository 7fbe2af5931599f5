"""Decides where a job's supersteps run, and in how many blocks."""

import hashlib
import json
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from bcd_spark import __version__, limits
from bcd_spark.api.inputs import Inputs
from bcd_spark.engine.local import LocalRunner, available_cores
from bcd_spark.engine.steps import Runner
from bcd_spark.engine.storage import Folder, is_local, locate
from bcd_spark.errors import InputError
from bcd_spark.options import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# `auto` stays on the driver up to here, which a 1 GB driver collects with ease.
SMALL_ROWS = 3_000_000
SMALL_BYTES = 128 << 20
# A block per core pays from the first size. Past the second, a core gets several in turn.
LEAST_BLOCK_ROWS = 300_000
MOST_BLOCK_ROWS = 16_000_000


@dataclass(frozen=True)
class Placement:
    where: str
    blocks: int


def place(settings: Settings, inputs: Inputs, spark: "SparkSession | None") -> Placement:
    small = inputs.rows <= SMALL_ROWS and inputs.size <= SMALL_BYTES
    if spark is None or settings.placement == "driver" or (settings.placement == "auto" and small):
        if spark is not None and inputs.rows > limits.DRIVER_ROWS:
            raise InputError(
                f"The inputs have {inputs.rows:,} rows, and the limit for --placement driver is "
                f"{limits.DRIVER_ROWS:,}. Use --placement cluster."
            )
        return Placement("driver", settings.blocks or _blocks(inputs.rows, available_cores(), 1))
    cores = int(spark.conf.get("spark.task.cpus", "1") or 1)
    slots = max(1, _cluster_cores(spark) // cores)
    blocks = settings.blocks or _blocks(inputs.rows, slots, cores)
    largest = max(source.rows for source in inputs.sources.values())
    if largest > blocks * limits.EDGES_PER_BLOCK:
        raise InputError(
            f"{largest:,} rows in {blocks} blocks is past the limit of "
            f"{limits.EDGES_PER_BLOCK:,} edges in one block. Raise --blocks."
        )
    return Placement("cluster", blocks)


def _cluster_cores(spark: "SparkSession") -> int:
    """The cores that the application has or has asked for: executors take a while to arrive."""

    def number(key: str, default: int = 0) -> int:
        return int(spark.sparkContext.getConf().get(f"spark.{key}") or default)

    present = spark.sparkContext.defaultParallelism
    if is_local(spark) or number("default.parallelism"):
        return present
    executors = number("executor.instances") or number("dynamicAllocation.initialExecutors")
    return max(present, number("cores.max"), executors * number("executor.cores", 1))


def _blocks(rows: int, slots: int, cores: int) -> int:
    waves = -(-rows // (slots * cores * MOST_BLOCK_ROWS))
    return max(1, min(slots * waves, rows // LEAST_BLOCK_ROWS, limits.BLOCKS))


@contextmanager
def open_runner(
    placement: Placement,
    settings: Settings,
    inputs: Inputs,
    spark: "SparkSession | None",
    output: Folder | None,
    command: Mapping[str, Any],
) -> Iterator[Runner]:
    """A run with an `output` resumes one that was killed, if its `command` and files were these."""
    if spark is None or placement.where == "driver":
        with closing(LocalRunner(placement.blocks)) as local:
            yield local
        return
    from bcd_spark.engine.checkpoints import Checkpoints
    from bcd_spark.engine.spark import SparkRunner

    files = [source.files for source in inputs.sources.values()]
    identity = [__version__, command, asdict(settings), files, inputs.rows, inputs.earlier]
    resumable = output is not None and None not in files
    if not resumable:
        identity.append(uuid.uuid4())
    fingerprint = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()
    scratch = scratch_folder(settings, spark, output)
    scratch.require_writable("--scratch")
    every = settings.checkpoint_every
    checkpoints = Checkpoints(spark, scratch, every, fingerprint, placement.blocks)
    runner = SparkRunner(spark, checkpoints.blocks, checkpoints)
    try:
        yield runner
    except (Exception, KeyboardInterrupt) as error:
        # Bad input would stop the next run too. After any other failure it can go on from here.
        if resumable and not isinstance(error, InputError) and checkpoints.spare():
            error.add_note(f"The same command will resume from the checkpoint in {scratch}.")
        with suppress(Exception):  # Spark may be what failed
            runner.close()
        raise
    runner.close()


def scratch_folder(settings: Settings, spark: "SparkSession", output: Folder | None) -> Folder:
    """A folder of this run's own, which the same command would choose again."""
    mark = uuid.uuid4().hex if output is None else hashlib.sha256(output.uri.encode()).hexdigest()
    name = f"bcd-scratch-{mark[:16]}"
    if settings.scratch is not None:
        return locate(settings.scratch, spark) / name
    if output is not None:
        return output.parent / name
    if shared := spark.sparkContext.getCheckpointDir():
        return locate(shared, spark) / name
    if is_local(spark):
        return locate(tempfile.gettempdir()) / name
    return locate(spark.conf.get("spark.sql.warehouse.dir") or ".", spark) / name
