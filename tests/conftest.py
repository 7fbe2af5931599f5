import os
from dataclasses import replace
from pathlib import Path

import pytest

from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.engine import codec, local
from bcd_spark.engine.steps import Out


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    conf = (
        f"spark.sql.warehouse.dir={warehouse}",
        f"spark.local.dir={tmp_path_factory.mktemp('shuffles')}",
        "spark.sql.shuffle.partitions=2",
        # Tests are over before the JVM's optimising compiler has paid for itself.
        "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    )
    with spark_session("tests", SessionOptions(master="local[2]", conf=conf)) as session:
        yield session


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("BCD_DATA"):
        pytest.skip("BCD_DATA is not set")
    return Path(os.environ["BCD_DATA"]).resolve()


@pytest.fixture(scope="session")
def job_inputs(tmp_path_factory):
    """The folder of inputs that tests/cli/every_job.py's cases read."""
    from tests.cli.every_job import write_inputs

    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture
def strict(monkeypatch):
    """Hold in-process steps to Spark's rules: values travel as bytes and inputs stay unchanged."""
    step = local.LocalRunner.step

    def strict_step(runner, function, /, *inputs, **constants):
        def checked(part, *values, **constants):
            before = codec.pack(values)
            out = function(replace(part, threads=1), *values, **constants)
            assert codec.pack(values) == before, f"{function.__name__} changed its input"
            stats, outputs = codec.decode(codec.pack((out.stats, out.outputs)))
            return Out(stats, **outputs)

        return step(runner, checked, *inputs, **constants)

    monkeypatch.setattr(local.LocalRunner, "step", strict_step)
