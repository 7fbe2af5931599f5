"""Takes measurements, and remembers them in a JSON file.

A measurement is filed under the machine, what was run and the input's files, so a saved one is
reused only where taking it again would be the same experiment.
"""

import hashlib
import json
import platform
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import distributions
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Literal

from benchmarks import spark
from benchmarks.inputs import MissingInputError, locate
from benchmarks.scores import Figures

Side = Literal["ours", "peers"]
LIBRARIES = {
    "pyspark",
    "numba",
    "networkit",
    "scikit-network",
    "leidenalg",
    "scikit-learn",
    "implicit",
}


@dataclass
class Session:
    folders: Mapping[str, Path | None]  # data, large and large10
    input: Path | None  # stands in for every row's own input
    work: Path  # for inputs that the rows make themselves
    results: Path
    cores: int
    memory: str
    retake: frozenset[Side]  # measured again even if saved
    peers_only: bool = False
    _taken: set[str] = field(default_factory=set)

    def folder(self, collection: str, name: str) -> Path:
        if self.input:
            return self.input
        parent = self.folders[collection]
        if parent is None:
            raise MissingInputError(f"give --{collection}")
        return parent / name

    @property
    def local(self) -> spark.Spark:
        return spark.Spark(f"local[{self.cores}]", self.memory)

    def measure(self, side: Side, what: str, folder: Path, take: Callable[[], Figures]) -> Figures:
        machine = f"{platform.node()}, {self.cores} cores, {self.memory}"
        key = f"{what} | {folder.name} {_fingerprint(folder)} | {machine}"
        saved = self._saved().get(key)
        if saved and (side not in self.retake or key in self._taken):
            return dict(saved["figures"])
        if side == "ours" and self.peers_only:
            raise MissingInputError("peers only")
        entry = {
            "side": side,
            "figures": (figures := take()),
            "taken": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {d.name: d.version for d in distributions() if d.name in LIBRARIES},
        }
        self.results.write_text(json.dumps(self._saved() | {key: entry}, indent=1))
        self._taken.add(key)
        return figures

    def _saved(self) -> dict[str, Any]:
        return dict(json.loads(self.results.read_text())) if self.results.exists() else {}

    def call(self, function: Callable[..., Figures], folder: Path, **options: Any) -> Figures:
        """Measure a function of `peers` or `calls`, in a process that no other has warmed."""

        def take() -> Figures:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                return process.submit(function, folder, **options).result()

        side: Side = "peers" if function.__module__.endswith("peers") else "ours"
        return self.measure(side, _describe(function.__name__, options), folder, take)

    def scala(self, script: str, folder: Path, *tables: str) -> Figures:
        paths = {name: locate(folder, name) for name in tables}
        return self.measure(
            "peers", script, folder, lambda: self.local.peer(script, self.cores, paths)
        )

    def job(
        self,
        job: "Job",
        folder: Path,
        score: Callable[[Path, Path], Figures] | None = None,
        cluster: spark.Spark | None = None,
    ) -> Figures:
        """Measure a spark-submit of ours. `score` is given the input and output folders."""
        launcher = cluster or self.local

        def take() -> Figures:
            with tempfile.TemporaryDirectory(dir=self.work) as outputs:
                output, options = Path(outputs, "output"), job.arguments(folder)
                if job.model:
                    options["model"] = model = Path(outputs, "model")
                    launcher.submit("train", model, job.model.arguments(folder))
                figures = launcher.submit(job.name, output, options)
                return figures | (score(folder, output) if score else {})

        what = f"{_describe(job.name, job.options)} on {launcher.master}"
        return self.measure("ours", what, folder, take)


@dataclass(frozen=True)
class Job:
    """A spark-submit of jobs/NAME.py on some of a folder's tables."""

    name: str
    tables: tuple[str, ...]
    options: Mapping[str, object] = field(default_factory=dict)
    model: "Job | None" = None  # trained first, untimed, and passed as --model

    def but(self, **options: object) -> "Job":
        return Job(self.name, self.tables, {**self.options, **options}, self.model)

    def arguments(self, folder: Path) -> dict[str, object]:
        return {**{name: locate(folder, name) for name in self.tables}, **self.options}


def _describe(name: str, options: Mapping[str, object]) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in options.items())])


def _fingerprint(folder: Path) -> str:
    files = sorted(
        (str(p.relative_to(folder)), p.stat().st_size) for p in folder.rglob("*.parquet")
    )
    return hashlib.sha256(repr(files).encode()).hexdigest()[:8]
