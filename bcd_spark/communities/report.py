"""The `communities` sections of the report."""

from bcd_spark.communities.describe import Summary
from bcd_spark.communities.graph import COLUMNS, ROWS
from bcd_spark.report.sections import Bars, Curve, HeatMap, Listing, Section

LISTED = 12


def sections(summary: Summary, count: int, trace: dict[str, list[float]]) -> list[Section]:
    numbers, sizes = summary.numbers.tolist(), summary.sizes.astype(int)
    which = (
        "each community" if count == len(numbers) else f"the {len(numbers)} largest of {count:,}"
    )
    members = zip(numbers, *sizes.T.tolist(), *summary.leaders)
    found: list[Section] = [
        HeatMap(
            "Block matrix",
            f"Edge weight from the src nodes to the dst nodes of {which}.",
            numbers,
            numbers,
            summary.weights.tolist(),
            "src community",
            "dst community",
        ),
        Bars(
            "Community sizes",
            f"Nodes on both sides of {which}.",
            numbers,
            {"src": sizes[:, ROWS].tolist(), "dst": sizes[:, COLUMNS].tolist()},
            "community",
            "nodes",
        ),
        Listing(
            "Leading members",
            "The nodes with the most edge weight inside each large community.",
            ["community", "src nodes", "dst nodes", "leading src", "leading dst"],
            list(members)[:LISTED],
        ),
    ]
    for name, values in trace.items():
        found.append(Curve("Convergence", f"The {name} as the search went on.", {name: values}))
    return found
