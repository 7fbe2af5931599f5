"""The `demo` command: generates small inputs and runs every job on them."""

from dataclasses import dataclass

from bcd_spark.classify.settings import CLASSIFY, FRAUD
from bcd_spark.cli.command import Command, Given
from bcd_spark.cli.generate import generate
from bcd_spark.cli.jobs import run_job
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.communities.settings import COMMUNITIES
from bcd_spark.generate.settings import KINDS
from bcd_spark.job import Job
from bcd_spark.options import Checked, option, options_of
from bcd_spark.recommend.settings import PREDICT, RECOMMEND, SCORE_TRUST, TRAIN


def _tables(kind: str, *names: str) -> dict[str, str]:
    return {name: f"{kind}/{name}" for name in names}


_RATINGS = _tables("ratings", "ratings", "trust", "groups", "test")
# Each job, its inputs as paths below the demo's folder, and its options.
STEPS: list[tuple[Job, dict[str, str], Given]] = [
    (COMMUNITIES, _tables("planted", "edges", "truth"), {}),
    (SCORE_TRUST, _tables("ratings", "trust", "groups"), {}),
    (TRAIN, _RATINGS, {"objective": "rating"}),
    (PREDICT, {"model": "train", "pairs": "ratings/test"}, {}),
    (RECOMMEND, _RATINGS, {}),
    (CLASSIFY, _tables("labelled", "edges", "labels", "features", "truth"), {}),
    (FRAUD, _tables("reviews", "ratings", "truth"), {}),
]


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Checked):
    output: str = option("demo-output", "Gets a folder for each input and each job.")


def _start(given: Given) -> None:
    folder = DemoOptions.pick(given).output

    def below(paths: dict[str, str]) -> Given:
        return {name: f"{folder}/{path}" for name, path in paths.items()} | {"overwrite": True}

    with spark_session("demo", SessionOptions.pick(given)) as spark:
        for kind in KINDS:
            generate(kind, below({"output": kind}), spark)
        for job, inputs, options in STEPS:
            run_job(job, below({**inputs, "output": job.name}) | options, spark)


DEMO = Command(
    "demo",
    "Generate small inputs, run every job on them, and say where the reports are.",
    {"output": options_of(DemoOptions), "running": options_of(SessionOptions)},
    _start,
)
