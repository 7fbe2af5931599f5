"""Sizes past which a job refuses to start. docs/limits.md gives the reason for each."""

BLOCKS = 4096
EDGES_PER_BLOCK = 500_000_000
DRIVER_ROWS = 200_000_000

# The paper's baselines hold the whole graph on the driver.
BASELINE_EDGES = 20_000_000
BASELINE_FACTOR_CELLS = 100_000_000
PROJECTION_EDGES = 5_000_000
PROJECTION_PAIRS = 100_000_000
FNMTF_COMMUNITIES = 2_000

RANK = 512
TOP = 10_000
LIST_ROWS_PER_BLOCK = 500_000_000
INDIRECT_LINKS = 1_000

CLASSES = 1_000
BELIEF_CLASSES = 200
CLASS_CELLS_PER_BLOCK = 500_000_000  # nodes, or for belief propagation edges, times classes
FEATURE_WIDTH = 1 << 24
