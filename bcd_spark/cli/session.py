"""Starts the Spark session of a command, tuned for supersteps and quiet."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bcd_spark.errors import InputError
from bcd_spark.options import Checked, option

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Defaults only: --conf and spark-defaults.conf win.
TUNING = {
    # Frames are arrays of floats and indices, which hardly compress.
    "spark.shuffle.compress": "false",
    "spark.shuffle.file.buffer": "256k",
    "spark.buffer.size": "1048576",
    # TCP's delayed acknowledgements cost a superstep more than all else. Spark 4.1 and later.
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",
    "spark.shuffle.checksum.enabled": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "50000",
    "spark.ui.showConsoleProgress": "false",
}


@dataclass(frozen=True, kw_only=True)
class SessionOptions(Checked):
    master: str | None = option(None, "Spark's master. Default: spark-submit's, or local[*].")
    conf: tuple[str, ...] = option((), "A Spark property. May be repeated.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for item in self.conf:
            if "=" not in item:
                raise InputError(f"--conf is {item!r}, but must be KEY=VALUE.")


@contextmanager
def spark_session(name: str, options: SessionOptions) -> Iterator["SparkSession"]:
    """A session that is already running is used as it is, and left running."""
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    if SparkContext._active_spark_context is not None:
        yield SparkSession.builder.getOrCreate()
        return
    conf = SparkConf().setAll(
        [(item.split("=", 1)[0], item.split("=", 1)[1]) for item in options.conf]
    )
    if options.master:
        conf.setMaster(options.master)
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not submitted:
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # With the JVM up, a new SparkConf shows what spark-submit and spark-defaults.conf have set.
    SparkContext._ensure_initialized(conf=conf)
    conf = SparkConf().setAll(conf.getAll())
    _quieten(SparkContext._jvm, conf.get("spark.log.level", "OFF"))
    defaults = TUNING | {"spark.master": "local[*]"}
    if not submitted:
        conf.setAppName(f"bcd-spark {name}")
        if conf.get("spark.master", "local").startswith("local"):
            defaults["spark.ui.enabled"] = "false"
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def _quieten(jvm: object, level: str | None) -> None:
    log4j = jvm.org.apache.logging.log4j  # type: ignore[attr-defined]
    log4j.core.config.Configurator.setRootLevel(log4j.Level.toLevel(level))


def require_java() -> None:
    import pyspark

    needed = 17 if int(pyspark.__version__.split(".")[0]) >= 4 else 8
    home = os.environ.get("JAVA_HOME")
    java, found = shutil.which("java", path=os.path.join(home, "bin") if home else None), "none"
    if java:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if version := re.search(r'version "(?:1\.)?(\d+)', banner):
            if int(version[1]) >= needed:
                return
            found = f"Java {version[1]}"
    raise InputError(
        f"Spark needs Java {needed} or later, and found {found}{f' in {home}' if home else ''}: "
        "install it (apt install openjdk-17-jre-headless, or brew install openjdk@17) "
        "or point JAVA_HOME at it."
    )
