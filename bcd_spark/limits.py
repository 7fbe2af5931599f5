"""Sizes past which a job refuses to start. docs/limits.md gives the reason for each."""

BLOCKS = 4096
EDGES_PER_BLOCK = 500_000_000
DRIVER_ROWS = 200_000_000
