"""The options that say where a refresh is published, and what is kept."""

import re
from dataclasses import dataclass

from bcd_spark.errors import InputError
from bcd_spark.options import Checked, option


@dataclass(frozen=True, kw_only=True)
class StoreLocation(Checked):
    store: str = option("", "The folder that holds the runs and says which is live. Required.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.store:
            raise InputError("--store is missing. Give the folder that holds the nightly runs.")


@dataclass(frozen=True, kw_only=True)
class StoreOptions(StoreLocation):
    keep: int | None = option(
        None,
        "Prune abandoned runs and all but this many of the latest. The live run and the one "
        "before it always stay. Default: keep everything.",
        least=0,
    )
    rollback: bool = option(False, "Make the previous good run live, and do nothing else.")
    publish_view: str | None = option(
        None, "A catalog view, such as db.recommendations, to point at the live table."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.publish_view is not None and not re.fullmatch(
            r"[\w-]+(\.[\w-]+){0,2}", self.publish_view
        ):
            raise InputError(
                f"--publish-view is {self.publish_view!r}, but must be a name such as "
                "db.recommendations, of letters, digits, underscores and hyphens."
            )
