"""The nightly refresh: what warm starts cost in quality, and what they save in time."""

import json
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import bcd_spark as bcd
from bcd_spark.tables.values import to_seconds
from benchmarks import spark
from benchmarks.inputs import locate, read
from benchmarks.rows import Figure, Row, cost
from benchmarks.scores import Figures
from benchmarks.session import Session

NIGHTS = 14
NIGHTLY_SHARE = 0.02  # of the ratings arrive between two nights of the replay
NEW_SHARE = 0.01  # of the large input


def nights(folder: Path) -> Iterator[tuple[str, dict[str, pa.Table]]]:
    """Each night's date, and its tables. The test table is cut at that date as well."""
    tables = {name: read(folder, name) for name in ("ratings", "test")}
    days = {n: to_seconds(t["timestamp"].combine_chunks()) // 86_400 for n, t in tables.items()}
    shares = 1 - NIGHTLY_SHARE * np.arange(NIGHTS)[::-1]
    for day in np.quantile(days["ratings"], shares, method="lower"):
        known = {name: table.filter(pa.array(days[name] <= day)) for name, table in tables.items()}
        date = datetime.fromtimestamp(day * 86_400, UTC).date().isoformat()
        yield date, known | {"trust": read(folder, "trust")}


def replay_nights(folder: Path) -> Figures:
    """Each warm night's test NDCG by its date, and how many nights were held back."""
    figures: Figures = {"held back": 0}
    with tempfile.TemporaryDirectory() as store:
        for date, tables in nights(folder):
            try:
                night = bcd.refresh(
                    **tables | {"ratings": read(folder, "ratings")}, store=store, date=date
                )
            except bcd.HeldBackError:
                figures["held back"] += 1
                continue
            if night.record["refresh"]["start"] == "warm":
                figures[date] = night.metrics["ndcg"]
    return figures


def cold_fit(folder: Path, date: str) -> Figures:
    return {"ndcg": bcd.train(**dict(nights(folder))[date]).metrics["ndcg"]}


def replay(session: Session) -> Iterator[Figure]:
    folder = session.folder("data", "ciaodvd")
    warm = dict(session.call(replay_nights, folder))
    yield Figure("nights held back", warm.pop("held back"), 0, f"of {NIGHTS}", at_most=True)
    cold = [session.call(cold_fit, folder, date=date)["ndcg"] for date in warm]
    ratios = np.array(list(warm.values())) / cold
    detail = (
        f"{np.mean(list(warm.values())):.4f} against {np.mean(cold):.4f} over {len(cold)} warm "
        f"nights; single nights {ratios.min():.3f} to {ratios.max():.3f}"
    )
    yield Figure("warm NDCG over a cold fit's", float(ratios.mean()), 0.98, detail)


def submit_night(session: Session, store: Path, date: str, ratings: Path, trust: Path) -> Figures:
    launcher = ["spark-submit", "--master", session.local.master, "--driver-memory", session.memory]
    options = ["--ratings", ratings, "--trust", trust, "--store", store, "--date", date]
    spark.run([*launcher, spark.ROOT / "jobs/refresh.py", "--placement", "cluster", *options])
    (record,) = store.glob(f"runs/{date}*/run.json")
    return dict(json.loads(record.read_text())["seconds"])


def write_day_before(folder: Path, target: Path) -> None:
    """The ratings without a random hundredth, in as many files as they came in."""
    ratings = locate(folder, "ratings")
    rng = np.random.default_rng(0)
    target.mkdir()
    for file in sorted(ratings.glob("*.parquet")) or [ratings]:
        table = pq.read_table(file)
        pq.write_table(pc.filter(table, rng.random(len(table)) >= NEW_SHARE), target / file.name)


def warm_night(session: Session) -> Iterator[Figure]:
    folder = session.folder("large", "ratings")

    def take() -> Figures:
        with tempfile.TemporaryDirectory(dir=session.work) as work:
            store, before, trust = (
                Path(work, "store"),
                Path(work, "before"),
                locate(folder, "trust"),
            )
            write_day_before(folder, before)
            cold = submit_night(session, store, "2025-01-01", before, trust)
            warm = submit_night(session, store, "2025-01-02", locate(folder, "ratings"), trust)
        return {"cold": cold["total"], "warm": warm["total"]}

    ours = session.measure("ours", f"refresh on {session.local.master}", folder, take)
    yield cost("times a cold night", {"seconds": ours["warm"]}, {"seconds": ours["cold"]}, 0.5)


ROWS: dict[str, Row] = {"replay": replay, "warm": warm_night}
