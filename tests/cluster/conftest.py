import os
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pyspark
import pytest

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
# These runs are over before the JVM's optimising compiler has paid for itself.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass
class Machine:
    """A Python with this project's libraries but not the project, and a folder to work in."""

    folder: Path

    def __post_init__(self):
        venv.create(self.folder / "python", symlinks=True)
        # A folder named in a .pth file has its own .pth files ignored, and so our editable install.
        (site,) = self.folder.glob("python/lib/*/site-packages")
        (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        self.python = self.folder / "python/bin/python"
        self.environment = {
            **{key: value for key, value in os.environ.items() if "PYTHON" not in key},
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        assert self.run(self.python, "-c", "import bcd_spark").returncode

    def start(self, *words, **environment):
        return subprocess.Popen(
            [str(word) for word in words],
            cwd=self.folder,
            env=self.environment | {key: str(value) for key, value in environment.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *words, **environment):
        with self.start(*words, **environment) as process:
            try:
                out, err = process.communicate(timeout=900)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def succeed(self, *words, **environment):
        done = self.run(*words, **environment)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def package(self, product):
        built = self.succeed(ROOT / "scripts/package", product, DIST="dist", PYTHON=sys.executable)
        return Path(built.stdout.strip())

    @staticmethod
    def submit(master, *words, **conf):
        """The start of a spark-submit line. Keywords are properties, with _ for dots."""
        conf |= {"driver_extraJavaOptions": QUICK_JVM, "executor_extraJavaOptions": QUICK_JVM}
        pairs = [f"--conf=spark.{key.replace('_', '.')}={value}" for key, value in conf.items()]
        return [SPARK_HOME / "bin/spark-submit", "--master", master, *pairs, *words]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@dataclass
class Cluster:
    url: str
    folder: Path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    host = Machine(tmp_path_factory.mktemp("cluster"))
    script, settings = ROOT / "scripts/cluster", {"CLUSTER_DIR": host.folder, "CLUSTER_PORT": 0}
    try:
        yield Cluster(host.succeed(script, "start", **settings).stdout.strip(), host.folder)
    finally:
        host.succeed(script, "stop", **settings)
