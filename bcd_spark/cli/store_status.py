"""The `status` command: lists a store's runs, their scores, and which is live."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bcd_spark.cli.command import Command, Given
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.errors import InputError
from bcd_spark.options import option, options_of
from bcd_spark.report.wording import amount
from bcd_spark.store.options import StoreLocation

if TYPE_CHECKING:
    from bcd_spark.store.runs import Store

_SCORES = ("held_out_ndcg", "held_out_rmse", "ndcg", "rmse", "coverage", "lists_changed")


@dataclass(frozen=True, kw_only=True)
class StatusOptions(StoreLocation):
    json: bool = option(False, "Print JSON, with every metric, in place of the table.")


def _status(given: Given) -> None:
    from bcd_spark.engine.storage import locate
    from bcd_spark.store.runs import Store

    options = StatusOptions.pick(given)
    with spark_session("status", SessionOptions.pick(given)) as spark:
        store = Store(locate(options.store, spark))
        if not store.exists():
            raise InputError(f"{store.folder} is not a store. Give the --store of a refresh.")
        history = store.history()
        runs = [_describe(store, run, history) for run in reversed(store.ids())]
    live = next(reversed(history.values()), None)
    if options.json:
        print(json.dumps({"live": live, "runs": runs}, indent=2))
    else:
        print(f"live: {live or 'none'}", *_table(runs), sep="\n")


def _describe(store: "Store", run: str, history: dict[int, str]) -> dict[str, Any]:
    record = store.record(run) if store.is_finished(run) else {}
    night = record.get("refresh", {})
    return {
        "run": run,
        "state": store.state(run, history),
        "start": night.get("start"),
        "ratings": night.get("sizes", {}).get("pairs"),
        "failed": [check["name"] for check in night.get("checks", ()) if not check["passed"]],
        "metrics": record.get("metrics", {}),
    }


def _table(runs: list[dict[str, Any]]) -> list[str]:
    scores = [name for name in _SCORES if any(name in run["metrics"] for run in runs)]
    columns = ["run", "state", "start", "ratings", *scores, "failed"]
    values = [[(run | run["metrics"]).get(name) for name in columns] for run in runs]
    rows = [columns, *(["-" if v is None else amount(v) for v in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


STATUS = Command(
    "status",
    "List the runs of a refresh's store, their scores, and which is live.",
    {"store": options_of(StatusOptions), "running": options_of(SessionOptions)},
    _status,
)
