"""One small run of every job, for the tests that must hold for all of them."""

import json
import pkgutil
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bcd_spark.api.execute import call
from bcd_spark.api.result import load_result
from bcd_spark.cli.main import COMMANDS
from bcd_spark.generate.settings import KINDS
from bcd_spark.job import Job
from bcd_spark.options import flag

JOBS = {job.name: job for job in map(pkgutil.resolve_name, COMMANDS) if isinstance(job, Job)}
SIZES = {
    "planted": {"rows": 120, "columns": 150, "edges": 900, "groups": 4},
    "ratings": {"users": 80, "items": 50, "ratings": 1200, "links": 300, "tastes": 4},
    "labelled": {"nodes": 200, "edges": 800, "classes": 3, "known": 0.2, "width": 0},
    "reviews": {"users": 80, "items": 40, "ratings": 800},
}
_FNMTF = {"count": 4, "alpha": 0.1, "beta": 0.1, "iterations": 5}
_TRAINING = {"rank": 4, "iterations": 3, "reg": 1.0, "confidence": 2.0, "trust_weight": 0.5}


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    inputs: dict  # each one's path below the folder of `write_inputs`; the main table comes first
    options: dict = field(default_factory=dict)
    iterative: bool = True
    midway: int = 8  # a superstep well before the last

    @property
    def main_table(self):
        return next(iter(self.inputs))

    def given(self, folder, **more):
        paths = {name: f"{folder}/{path}" for name, path in self.inputs.items()}
        return {**paths, **self.options, "blocks": 2, **more}

    def arguments(self, folder, output, **more):
        return [self.job, *flags(output=output, **self.given(folder, **more))]

    def in_process(self, folder, **more):
        return call(JOBS[self.job], **self.given(folder, **more))


_EDGES = {"edges": "planted/edges"}
_RATINGS = {"ratings": "ratings/ratings", "trust": "ratings/trust"}
_SOCIAL = {"trust": "ratings/trust", "groups": "ratings/groups"}
_PAIRS = {"pairs": "ratings/test", "model": "model"}
_LABELS = {"edges": "labelled/edges", "labels": "labelled/labels"}
CASES = [
    Case("communities", "communities", _EDGES, iterative=False, midway=30),
    Case("fnmtf", "communities", _EDGES, _FNMTF, midway=30),
    Case("trust", "trust", _SOCIAL, iterative=False, midway=3),
    Case("train", "train", _RATINGS, _TRAINING),
    Case("recommend", "recommend", _RATINGS, _TRAINING, iterative=False),
    Case("predict", "predict", _PAIRS, iterative=False, midway=3),
    Case("relational", "classify", _LABELS, {"method": "relational", "iterations": 5}),
    Case("belief", "classify", _LABELS, {"method": "belief", "homophily": 0.7, "iterations": 5}),
    Case("fraud", "fraud", {"ratings": "reviews/ratings"}, {"iterations": 5}),
]
BY_NAME = {case.name: case for case in CASES}


def flags(**given):
    words = []
    for name, value in given.items():
        words += [flag(name)] if value is True else [flag(name), str(value)]
    return words


def write_inputs(folder):
    for kind, sizes in SIZES.items():
        settings, generator = KINDS[kind]
        for name, table in pkgutil.resolve_name(generator)(settings(**sizes)).items():
            (folder / kind / name).mkdir(parents=True)
            pq.write_table(table, folder / kind / name / "part-0.parquet")
    ratings = folder / "ratings/ratings"
    options = {"objective": "rating", "link": "identity", "rank": 4, "reg": 1.0, "iterations": 2}
    call(JOBS["train"], ratings=ratings, **options).save(folder / "model")
    return folder


def read_json(path):
    return json.loads(path.read_text())


def assert_same(output, expected):
    """The run in the folder `output` has the tables of a result, in any row order."""
    found = load_result(output)
    assert set(found.tables) == set(expected.tables)
    for name, table in expected.tables.items():
        exact = [f.name for f in table.schema if f.type in (pa.int32(), pa.int64(), pa.string())]
        order = [(column, "ascending") for column in exact]
        ours, theirs = found.tables[name].sort_by(order), table.sort_by(order)
        assert ours.column_names == theirs.column_names
        for column in ours.column_names:
            np.testing.assert_equal(
                ours[column].to_pylist(), theirs[column].to_pylist(), err_msg=f"{name}.{column}"
            )
