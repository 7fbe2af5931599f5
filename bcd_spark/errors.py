"""The failures that a user can mend, each with its exit status."""


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the fix."""

    exit_status = 2


class ClusterError(RuntimeError):
    """Spark failed through no fault of the input. The message names the cause and the fix."""

    exit_status = 1
