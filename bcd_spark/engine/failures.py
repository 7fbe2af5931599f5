"""Turns Spark's stack traces into a sentence that names the cause and the fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bcd_spark.errors import ClusterError, InputError

_SHIP = "Install it on every machine, or ship it with --py-files or --archives (scripts/package)."
_PYTHON = "Set spark.pyspark.python to a Python like the driver's, or ship one with --archives."
_OVERHEAD = "Raise --blocks, or spark.executor.memoryOverhead, which is where blocks live."

# A sign in the trace, the error, and its message. Root causes come before their symptoms.
_KNOWN: list[tuple[str, type[Exception], str]] = [
    (
        r"No space left on device|Disk quota exceeded|QuotaExceededException",
        ClusterError,
        "A disk is full ({0}). Free space under the output, --scratch and spark.local.dir.",
    ),
    (r"No module named '([\w.]+)'", ClusterError, "The executors cannot import {1}. " + _SHIP),
    (r'Cannot run program "(.+?)"', ClusterError, "The executors cannot start {1}. " + _PYTHON),
    (r"Python in worker has different version.*?driver,? [\d.]+", ClusterError, "{0}. " + _PYTHON),
    (
        r"OutOfMemoryError.*",
        ClusterError,
        "Spark ran out of heap ({0}). Raise spark.executor.memory; in local mode, "
        "spark.driver.memory.",
    ),
    (
        r"\b(?:Array)?MemoryError\b.*|exceeding (?:physical )?memory limits|OOMKilled",
        ClusterError,
        "A task ran out of memory ({0}). " + _OVERHEAD,
    ),
    (
        r"(?:AccessControlException|AccessDeniedException): (.*)|\S+ \(Permission denied\)",
        ClusterError,
        "Spark was refused access ({0}). Check what the executors' user may read and write.",
    ),
    (
        r"File (\S+) does not exist",
        InputError,
        "{1} is gone, or the executors cannot see it. Inputs must stay unchanged during a run, "
        "on storage that every machine shares.",
    ),
    (
        r"CANNOT_MERGE_SCHEMAS|Failed merging schema|Parquet column cannot be converted"
        r"|PARQUET_COLUMN_DATA_TYPE_MISMATCH",
        InputError,
        "The Parquet files of an input give one column different types. Rewrite them as one table.",
    ),
    (
        r"(?:[Cc]ould not read footer for file|error while reading file):? "
        r"(?:FileStatus\{path=)?(\S+?)[.;]?\s",
        InputError,
        "{1} is damaged, or is not in the format that it seems to be. Write or copy it again.",
    ),
    (
        r"Python worker exited unexpectedly",
        ClusterError,
        "A Python worker was killed, most often for lack of memory. " + _OVERHEAD,
    ),
    (
        r"ExecutorLostFailure.*",
        ClusterError,
        "Executors were lost more often than Spark retries ({0}). " + _OVERHEAD,
    ),
]


@contextmanager
def explained(otherwise: str | None = None) -> Iterator[None]:
    """Translate Spark's errors. With `otherwise`, one that is not known is the input's fault."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("py4j.", "pyspark.")):
            raise
        raise _translate(error, otherwise) from error


def _translate(error: Exception, otherwise: str | None) -> Exception:
    from py4j.protocol import Py4JError, Py4JNetworkError

    try:
        if type(error) is Py4JNetworkError or isinstance(error.__cause__, Py4JNetworkError):
            raise error
        trace = f"{error}\n{_java_trace(error)}"
    except (Py4JError, ConnectionError):
        return ClusterError(
            "Spark's driver has stopped: it was killed, or ran out of spark.driver.memory."
        )
    for sign, kind, message in _KNOWN:
        if found := re.search(sign, trace):
            return kind(message.format(found[0][:300], *found.groups()))
    if otherwise:
        java = getattr(error, "java_exception", None)
        cause = str(java.getMessage() if java is not None else error)
        return InputError(f"{otherwise}: {cause.strip().splitlines()[0][:500]}")
    lines = dict.fromkeys(
        line[:300] for line in trace.splitlines() if not re.match(r"\s*(at |\.\.\. |$)", line)
    )
    return ClusterError("Spark failed:\n" + "\n".join(list(lines)[:60]))


def _java_trace(error: Exception) -> str:
    """PySpark's own exceptions leave the Java causes out of their text."""
    cause = getattr(error, "_origin", None)
    lines: list[str] = []
    while cause is not None and len(lines) < 20:
        lines.append(cause.toString())
        cause = cause.getCause()
    return "\n".join(lines)
