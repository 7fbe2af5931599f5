"""Describes a job. The command line and the Python API are both derived from this."""

from dataclasses import dataclass

from bcd_spark.options import Settings, options_of
from bcd_spark.tables.roles import TableSpec


@dataclass(frozen=True)
class EarlierRun:
    """An input that is the output of a run: a folder, or in Python also a result.

    Its tables are loaded as "NAME.TABLE". Those that are not required may be absent.
    """

    name: str
    jobs: tuple[str, ...]  # the jobs that can have made it
    tables: tuple[TableSpec, ...]
    help: str
    required: bool = False


@dataclass(frozen=True)
class Job:
    name: str
    summary: str
    settings: type[Settings]
    tables: tuple[TableSpec, ...]
    # "module:function", taking (run, settings) and returning Findings. Imported only when needed.
    fit: str
    runs: tuple[EarlierRun, ...] = ()

    @property
    def keywords(self) -> list[str]:
        """Every input and option, by its Python name."""
        tables = [
            spec.name + suffix for spec in self.tables for suffix in ("", "_columns", "_where")
        ]
        options = [option.name for option in options_of(self.settings)]
        return [*tables, *(run.name for run in self.runs), *options]
