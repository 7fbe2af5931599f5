"""A dry run: checks a job's inputs row by row, and estimates what the run would need."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bcd_spark.api.execute import prepare
from bcd_spark.api.inputs import Inputs
from bcd_spark.api.placement import Placement, open_runner
from bcd_spark.engine.failures import explained
from bcd_spark.engine.storage import Folder
from bcd_spark.errors import InputError
from bcd_spark.job import Job
from bcd_spark.tables.survey import Survey, survey

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Python with NumPy, Arrow and numba loaded.
PROCESS_BYTES = 300 << 20
# While a block is built, its rows are held about this many times: received, numbered and sorted.
ROW_COPIES = 5
# A superstep holds a node's old state, its new state and its messages.
STATE_COPIES = 3


@dataclass(frozen=True)
class Estimate:
    inputs: Inputs
    surveys: dict[str, Survey]
    placement: Placement
    memory: int  # bytes in a task, or on the driver if the supersteps run there
    load_shuffle: int
    step_shuffle: int


def rehearse(job: Job, given: Mapping[str, Any], spark: "SparkSession", output: Folder) -> Estimate:
    settings = job.settings.pick(given)
    inputs, placement = prepare(job, given, settings, spark)
    surveys: dict[str, Survey] = {}
    # A scratch of its own spares the checkpoint of a killed run.
    beside = output.parent / f"{output.name}-dry-run"
    with open_runner(placement, settings, inputs, spark, beside, {}) as runner, explained():
        for name, source in inputs.sources.items():
            budget = settings.max_bad_rows - sum(found.bad for found in surveys.values())
            surveys[name] = survey(runner, source, settings.seed, budget)
    if not any(found.usable for found in surveys.values()):
        raise InputError("The inputs have no usable row.")
    largest = max(surveys.values(), key=lambda found: found.usable)
    blocks, nodes = placement.blocks, [count for count in largest.distinct.values() if count]
    # A node of degree d has an edge in b (1 - exp(-d / b)) of b blocks, and is sent to each.
    sent = sum(n * blocks * -math.expm1(-largest.usable / n / blocks) for n in nodes)
    step = round((sum(nodes) + sent) * settings.node_bytes)
    held = ROW_COPIES * inputs.size + STATE_COPIES * step
    memory = PROCESS_BYTES + held // (blocks if placement.where == "cluster" else 1)
    return Estimate(inputs, surveys, placement, memory, inputs.size, step)
