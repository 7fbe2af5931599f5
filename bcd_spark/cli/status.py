"""Records a command's outcome in `--status-file`, for schedulers that miss its exit status."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bcd_spark.cli.session import SessionOptions, hadoop_settings
from bcd_spark.errors import ClusterError, InputError


class StatusFile:
    def __init__(self, given: Mapping[str, Any]) -> None:
        """Find the file, if one was asked for, and mark the command as running."""
        self._file = None
        if (path := given.get("status_file")) is None:
            return
        from bcd_spark.engine.storage import locate, locate_in_hadoop

        try:
            jvm, hadoop = hadoop_settings(SessionOptions.pick(given))
        except (InputError, ClusterError):
            # The command is about to fail for the same reason, and a local file can record that.
            if re.match(r"(?!file:)\w+:/", path):
                raise
            file, output = locate(path), None
        else:
            file = locate_in_hadoop(path, jvm, hadoop)
            output = given.get("output") and locate_in_hadoop(given["output"], jvm, hadoop)
        if output and output.holds(file):
            raise InputError(f"--status-file lies inside {output}. Put it beside that folder.")
        try:
            file.write(_record(None, "running"))
        except OSError as error:
            raise InputError(f"--status-file {file} cannot be written: {error}") from None
        self._file = file

    def write(self, status: int, message: str) -> None:
        if self._file is not None:
            self._file.write(_record(status, message))


def _record(status: int | None, message: str) -> bytes:
    return (json.dumps({"status": status, "message": message}) + "\n").encode()
