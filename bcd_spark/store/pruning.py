"""Removes old and abandoned runs."""

from contextlib import suppress

from bcd_spark.store.claims import is_active, start_of
from bcd_spark.store.runs import Store
from bcd_spark.tables.publish import RECORD, REPORT, WORK

_MODEL = ("users", "items", "trustees")
# All that a refresh writes in a run. The record goes first, so that half a run never looks whole.
_OURS = (
    *(RECORD, REPORT, WORK, "recommendations", "ratings_sample", "rejected"),
    *(prefix + table for prefix in ("", "probe_") for table in _MODEL),
)


def prune(store: Store, keep: int, spare: str | None = None) -> list[str]:
    """Keep `spare` and the `keep` finished runs that started last. Return the ids removed."""
    # A run gives up its claim last of all, so what is learnt of it after this stays true.
    idle = [run for run in store.ids() if not is_active(store.work / run)]
    finished = sorted(filter(store.is_finished, idle), key=start_of, reverse=True)
    pruned = []
    for run in idle:
        if run == spare or _is_needed(store, run):
            continue
        # A rival that prunes the same run may get to a file first.
        with suppress(FileNotFoundError):
            (store.work / run).delete()
            if run not in finished[:keep] and _remove(store, run):
                pruned.append(run)
    return pruned


def _is_needed(store: Store, run: str) -> bool:
    """Whether it is live, may still be read, is what a rollback needs, or could yet go live."""
    history = store.history()
    ids = list(history.values())
    if run in ids[-2:] or run == store.fallback(history):
        return True
    # A claim can look dead and not be. Once a newer run is live, its run can no longer go live.
    return (store.work / run).exists() and not (ids and ids[-1] > run)


def _remove(store: Store, run: str) -> bool:
    """Delete what we wrote, and say whether there was any. Others' files keep their folder."""
    folder = store.runs / run
    present = folder.names()
    ours = [name for name in _OURS if name in present]
    for name in ours:
        (folder / name).delete()
    if folder.is_folder() and not folder.names():
        folder.delete()
    return bool(ours) or not present
