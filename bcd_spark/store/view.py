"""Points a catalog view at the live recommendations."""

from typing import TYPE_CHECKING

from bcd_spark.engine.failures import explained
from bcd_spark.errors import InputError
from bcd_spark.store.runs import Store

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def check_view(spark: "SparkSession | None", view: str) -> None:
    """Refuse, before any work, a name that could not be published."""
    if spark is None:
        raise InputError(f"The view {view} needs a Spark session. Pass one as spark=.")
    *database, _ = parts = view.split(".")
    with explained(f"--publish-view {view} cannot be looked up"):
        if database and not spark.catalog.databaseExists(_quoted(*database)):
            raise InputError(f"--publish-view {view}: its database does not exist. Create it.")
        name = _quoted(*parts)
        if spark.catalog.tableExists(name) and spark.catalog.getTable(name).tableType != "VIEW":
            raise InputError(
                f"--publish-view {view} is a table or a temporary view. Choose another name."
            )


def publish_view(spark: "SparkSession", view: str, store: Store) -> None:
    name, shown = _quoted(*view.split(".")), None
    # A rival may have changed the live run, and the view, while this statement was on its way.
    while (run := store.live()) not in (shown, None):
        path = (store.runs / str(run) / "recommendations").pattern
        query = f"SELECT * FROM parquet.{_quoted(path)}"
        with explained(f"{run} is live, but the view {view} could not be pointed at it"):
            # CREATE OR REPLACE drops the view first, and a reader could find none.
            spark.sql(f"CREATE VIEW IF NOT EXISTS {name} AS {query}")
            spark.sql(f"ALTER VIEW {name} AS {query}")
        shown = run


def _quoted(*parts: str) -> str:
    return ".".join(f"`{part.replace('`', '``')}`" for part in parts)
