"""The `demo` command: generates small inputs and runs the jobs on them."""

from dataclasses import dataclass

from bcd_spark.classify.settings import CLASSIFY, FRAUD
from bcd_spark.cli.command import Command, Given
from bcd_spark.cli.generate import generate
from bcd_spark.cli.jobs import run_job
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.communities.settings import COMMUNITIES
from bcd_spark.job import Job
from bcd_spark.options import Checked, option, options_of
from bcd_spark.recommend.settings import RECOMMEND

# Each job, the kind of input that it gets, and the tables of that input that it reads.
STEPS: list[tuple[Job, str, tuple[str, ...]]] = [
    (COMMUNITIES, "planted", ("edges", "truth")),
    (RECOMMEND, "ratings", ("ratings", "trust", "groups", "test")),
    (CLASSIFY, "labelled", ("edges", "labels", "features", "truth")),
    (FRAUD, "reviews", ("ratings", "truth")),
]


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Checked):
    output: str = option("demo-output", "Gets a folder for each input and each job.")


def _start(given: Given) -> None:
    folder = DemoOptions.pick(given).output
    with spark_session("demo", SessionOptions.pick(given)) as spark:
        for kind in dict.fromkeys(kind for _, kind, _ in STEPS):
            generate(kind, {"output": f"{folder}/{kind}", "overwrite": True}, spark)
        for job, kind, tables in STEPS:
            inputs = {name: f"{folder}/{kind}/{name}" for name in tables}
            run_job(job, {**inputs, "output": f"{folder}/{job.name}", "overwrite": True}, spark)


DEMO = Command(
    "demo",
    "Generate small inputs, run the jobs on them, and say where the reports are.",
    {"output": options_of(DemoOptions), "running": options_of(SessionOptions)},
    _start,
)
