"""Starts Spark for our jobs and for the Scala peers, with the same cores and memory."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, sleep

import psutil

from benchmarks.scores import Figures

ROOT = Path(__file__).resolve().parent.parent
SCALA = ROOT / "benchmarks" / "scala"


class CommandError(Exception):
    """A timed command failed; the message is the end of what it printed."""


def run(command: Sequence[object], result: Path | None = None, /, **environment: str) -> Figures:
    """Run a command; return its wall time and the peak memory of the Python below it."""
    paths = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    with tempfile.TemporaryDirectory() as cwd, tempfile.TemporaryFile("w+") as log:
        start = perf_counter()
        process = psutil.Popen(
            [str(word) for word in command],
            env=os.environ | paths | environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        peaks = _peaks(process) if command[0] == "spark-submit" else {}
        status, wall = process.wait(), perf_counter() - start
        log.seek(0)
        printed = log.read()
    # spark-shell exits with 0 whatever its script did, so its result file is the evidence.
    if status or (result and not result.exists()):
        raise CommandError(printed[-2000:])
    return {"wall_seconds": wall, **peaks}


def _peaks(submit: psutil.Popen) -> Figures:
    """Watch, until spark-submit ends, the Python that runs the job's script, and its workers."""
    peaks = {"driver_mb": 0.0, "worker_mb": 0.0}
    while submit.poll() is None:
        with suppress(psutil.Error):
            for child in submit.children(recursive=True):
                if "python" in child.name():
                    role = "worker_mb" if "pyspark.daemon" in child.cmdline() else "driver_mb"
                    peaks[role] = max(peaks[role], child.memory_info().rss / 1e6)
        sleep(0.2)
    return peaks


@dataclass(frozen=True)
class Spark:
    master: str
    memory: str

    def _launcher(self, program: str, settings: Mapping[str, object]) -> list[str]:
        pairs = {"spark.ui.enabled": "false", **settings}.items()
        conf = [word for key, value in pairs for word in ("--conf", f"{key}={value}")]
        return [program, "--master", self.master, "--driver-memory", self.memory, *conf]

    def submit(self, job: str, output: Path, options: Mapping[str, object]) -> Figures:
        """Run jobs/JOB.py with its supersteps in the blocks. `seconds` is run.json's total."""
        given = {"placement": "cluster", "output": output, **options}
        words = [word for key, value in given.items() for word in (f"--{key}", value)]
        watched = run([*self._launcher("spark-submit", {}), ROOT / "jobs" / f"{job}.py", *words])
        record = json.loads((output / "run.json").read_text())
        seconds, rows = record["seconds"], max(table["read"] for table in record["inputs"].values())
        sizes = {"rows": rows, "shuffled_bytes": record["shuffled_bytes"]}
        phases = {f"{phase}_seconds": seconds[phase] for phase in ("read", "fit", "write")}
        return {"seconds": seconds["total"], **phases, **sizes, **watched}

    def peer(self, script: str, cores: int, tables: Mapping[str, Path]) -> Figures:
        """Run a Scala peer with Kryo, a partition per core and one BLAS thread per task."""
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "result.json")
            arguments = {"result": result, "output": Path(folder, "output"), **tables}
            settings = {
                "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
                "spark.sql.shuffle.partitions": cores,
                **{f"spark.peer.{name}": path for name, path in arguments.items()},
            }
            scripts = ["-I", SCALA / "common.scala", "-I", SCALA / f"{script}.scala"]
            command = [*self._launcher("spark-shell", settings), *scripts]
            run(command, result, OPENBLAS_NUM_THREADS="1")
            return dict(json.loads(result.read_text()))
