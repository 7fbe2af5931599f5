"""Starts the Spark session of a command, tuned for supersteps and quiet."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcd_spark.cli import shipping
from bcd_spark.engine.failures import explained
from bcd_spark.errors import ClusterError, InputError
from bcd_spark.options import Checked, option

if TYPE_CHECKING:
    from pyspark import SparkConf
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
    "spark.executorEnv.PYTHONWARNINGS": "ignore::FutureWarning",
    # pandas writes nanosecond timestamps, which Spark otherwise refuses.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    # Without this, Spark 4 knows neither windows-1252 nor any Asian encoding.
    "spark.sql.legacy.javaCharsets": "true",
}
# Nothing outside this machine has any business with a local run.
LOCAL = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
HIVE = "org.apache.hadoop.hive.conf.HiveConf"
PATIENCE_SECONDS = 60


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
def spark_session(
    name: str, options: SessionOptions, catalog: bool = False
) -> Iterator["SparkSession"]:
    """A session that is already running is used as it is, and left running.

    `catalog` connects to the Hive metastore, which only inputs given as tables need.
    """
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if SparkContext._active_spark_context is not None:
        yield SparkSession.builder.getOrCreate()
        return
    jvm, conf = start_jvm(options)
    conf.setIfMissing("spark.master", "local[*]")
    local = re.fullmatch(r"local(\[.*\])?", conf.get("spark.master", "")) is not None
    defaults = TUNING | (LOCAL if local else {})
    if catalog and jvm.org.apache.spark.util.Utils.classIsLoadable(HIVE):
        defaults["spark.sql.catalogImplementation"] = "hive"
    if local and (path := shipping.local_path()):
        defaults["spark.executorEnv.PYTHONPATH"] = path
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    if conf.get("spark.app.name", "pyspark-shell") == "pyspark-shell":
        conf.setAppName(f"bcd-spark {name}")
    if python := conf.get("spark.pyspark.python"):
        os.environ["PYSPARK_PYTHON"] = python
    elif local or not submitted():
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with ExitStack() as stack:
        with explained("Spark could not start"):
            spark = SparkSession.builder.config(conf=conf).getOrCreate()
        stack.callback(_stop, spark)
        if not local:
            stack.enter_context(_on_cluster(spark))
        yield spark


def submitted() -> bool:
    """Whether spark-submit started this process, and so the JVM is its parent."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def start_jvm(options: SessionOptions) -> tuple[Any, "SparkConf"]:
    """Spark's JVM, and its properties: those of spark-defaults.conf, spark-submit and `options`."""
    from pyspark import SparkConf, SparkContext

    given = dict(item.split("=", 1) for item in options.conf)
    if options.master:
        given["spark.master"] = options.master
    if SparkContext._gateway is None:
        SparkContext._ensure_initialized(gateway=None if submitted() else _launch(given))
        _quieten(
            SparkContext._jvm, SparkConf().get("spark.log.level", given.get("spark.log.level"))
        )
    return SparkContext._jvm, SparkConf().setAll(list(given.items()))


def hadoop_settings(options: SessionOptions) -> tuple[Any, Any]:
    """The JVM and Hadoop's configuration, which can be had even if no session will start."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    jvm, conf = start_jvm(options)
    if SparkContext._active_spark_context is not None:
        return jvm, SparkSession.builder.getOrCreate()._jsparkSession.sessionState().newHadoopConf()
    return jvm, jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(conf._jconf)


def _launch(given: dict[str, str]) -> Any:
    from pyspark import SparkConf
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    require_java()
    # Spark's default heap is 1 GB however many cores share it. Any property overrides this.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{max(1, min(8, memory >> 32))}g")
    conf = SparkConf().setAll(list(({"spark.ui.showConsoleProgress": "false"} | given).items()))
    # The JVM prints before any logger can be set, so only a redirection silences it.
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        try:
            return launch_gateway(conf, {} if "spark.log.level" in given else {"stderr": log})
        except PySparkRuntimeError:
            log.seek(0)
            said = [line for line in log if not line.startswith(("\t", "WARNING"))]
            raise ClusterError(f"Spark could not start:\n{''.join(said[-10:]).strip()}") from None


def _quieten(jvm: Any, level: str | None) -> None:
    # Spark resets the level when it first logs, so that must have happened already.
    jvm.org.apache.spark.deploy.SparkHadoopUtil.get().log()
    log4j = jvm.org.apache.logging.log4j
    log4j.core.config.Configurator.setRootLevel(log4j.Level.toLevel(level or "OFF"))


@contextmanager
def _on_cluster(spark: "SparkSession") -> Iterator[None]:
    """Send the executors this package, and say so if there are none: Spark would wait forever."""
    context: Any = spark.sparkContext

    def check() -> None:
        if context._jsc.sc().getExecutorIds().isEmpty():
            print(
                f"Waiting for executors from {context.master}. Check that it has free cores, "
                "and room for spark.executor.memory.",
                file=sys.stderr,
            )

    timer = threading.Timer(PATIENCE_SECONDS, check)
    timer.start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            if shipping.PACKAGE.is_dir():  # or else it came in a zip, which is shipped already
                shipping.write_zip(archive := Path(folder, "bcd_spark-driver.zip"))
                context.addPyFile(str(archive))
            yield
    finally:
        timer.cancel()


def _stop(spark: "SparkSession") -> None:
    from py4j.protocol import Py4JError

    with suppress(Py4JError, ConnectionError):  # the JVM has died, which is being reported
        spark.stop()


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
