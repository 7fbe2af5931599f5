"""Names runs, and tells those that are being made from those that were abandoned.

An id is DATE_STARTED_RANDOM, so ids sort by the run's day and then by when it started. While a
run is being made it has a claim: a folder of its own, which also takes its checkpoints. A claim
only shields the run from pruning. It locks nothing, so one that is left behind blocks nothing.
"""

import json
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from bcd_spark.engine.storage import Folder

ID = re.compile(r"\d{4}-\d\d-\d\d_\d{8}T\d{6}\.\d{3}_[0-9a-f]{6}")
OWNER = "owner.json"
# Nothing says whether a process on another machine is alive, so it is given this long.
PATIENCE = timedelta(hours=24)
_STARTED = "%Y%m%dT%H%M%S.%f"


def new_id(day: str) -> str:
    return f"{day}_{datetime.now(UTC).strftime(_STARTED)[:-3]}_{secrets.token_hex(3)}"


def day_of(run: str) -> str:
    return run.split("_")[0]


def start_of(run: str) -> datetime:
    return datetime.strptime(run.split("_")[1], _STARTED).replace(tzinfo=UTC)


def ids_in(folder: Folder) -> list[str]:
    """The names that are ours, in order."""
    return [name for name in folder.names() if ID.fullmatch(name)]


@contextmanager
def claimed(claim: Folder) -> Iterator[None]:
    try:
        owner = {"host": socket.gethostname(), "pid": os.getpid()}
        (claim / OWNER).write(json.dumps(owner).encode())
        yield
    finally:
        with suppress(Exception):  # Spark may be what failed, and pruning clears up
            claim.delete()


def is_active(claim: Folder) -> bool:
    """Whether the process that made this claim may still be at work."""
    if not claim.exists() or datetime.now(UTC) - start_of(claim.name) > PATIENCE:
        return False
    try:
        owner = json.loads((claim / OWNER).read())
        if owner["host"] == socket.gethostname():
            os.kill(owner["pid"], 0)  # signal 0 only asks whether the process exists
    except ProcessLookupError:
        return False
    except (OSError, ValueError):  # the file is being written, or the process is another user's
        pass
    return True
