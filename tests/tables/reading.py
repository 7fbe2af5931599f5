"""Reads a table as a job would, and gives back plain rows."""

from contextlib import closing
from dataclasses import replace

from bcd_spark.engine.jvm import to_arrow
from bcd_spark.engine.local import LocalRunner
from bcd_spark.engine.rows import gather
from bcd_spark.tables.load import load, names_of
from bcd_spark.tables.roles import EDGES, ITEM, RATING, TIMESTAMP, USER, TableSpec
from bcd_spark.tables.source import TextForm
from bcd_spark.tables.spark_sources import open_spark

RATINGS = TableSpec("ratings", (USER, ITEM, RATING, TIMESTAMP), "")


def read(spark, given, spec=EDGES, columns=None, where=None, max_bad_rows=0, **form):
    chosen = columns.split(",") if columns else None
    source = open_spark(given, spec, chosen, where, spark, TextForm(**form))
    return checked_rows(replace(source, table=to_arrow(source.table)), max_bad_rows)


def checked_rows(source, max_bad_rows=0):
    with closing(LocalRunner()) as runner:
        loaded = load(runner, source, source.roles[0].name, 0, max_bad_rows)
        rows = gather(runner.collect(loaded.rows)[0])
        for role, column in loaded.ids.items():
            names = names_of(runner, column)
            names = names if hasattr(names, "spell") else runner.collect(names)[0]
            rows[role] = names.spell(rows[role])
    return sorted(zip(*(column.tolist() for column in rows.values())))
