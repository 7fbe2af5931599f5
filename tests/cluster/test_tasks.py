"""What happens inside Spark's tasks, on the shared local session."""

import errno
from contextlib import closing

import pytest

from bcd_spark.engine.checkpoints import Checkpoints
from bcd_spark.engine.failures import explained
from bcd_spark.engine.spark import SparkRunner
from bcd_spark.engine.steps import Out
from bcd_spark.engine.storage import locate
from bcd_spark.errors import ClusterError

pytestmark = pytest.mark.smoke


@pytest.fixture
def runner(spark, tmp_path):
    checkpoints = Checkpoints(spark, locate(tmp_path / "scratch"), 100, "", 4)
    with closing(SparkRunner(spark, 4, checkpoints)) as runner:
        yield runner


def test_a_one_core_task_has_one_thread(runner):
    def threads(part):
        import scipy.linalg  # noqa: F401  (SciPy brings a second BLAS)
        from threadpoolctl import threadpool_info

        return Out((part.threads, max(library["num_threads"] for library in threadpool_info())))

    assert runner.step(threads).stats == [(1, 1)] * 4


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "^A disk is full"),
        (MemoryError("Unable to allocate 9 GiB"), "9 GiB.*Raise --blocks"),
        (KeyError("unforeseen"), "(?s)^Spark failed.*in fail.*KeyError: 'unforeseen'"),
    ],
)
def test_a_failed_task_is_explained_without_a_java_trace(runner, error, message):
    def fail(part):
        raise error

    with pytest.raises(ClusterError, match=message) as raised, explained():
        runner.step(fail)
    assert "at org.apache" not in str(raised.value)
