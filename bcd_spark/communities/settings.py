"""The inputs and options of the `communities` job."""

from dataclasses import dataclass
from typing import Literal

from bcd_spark import limits
from bcd_spark.errors import InputError
from bcd_spark.job import EarlierRun, Job
from bcd_spark.options import Settings, option
from bcd_spark.tables.roles import EDGES, NODE, TRUTH, Role, TableSpec


@dataclass(frozen=True, kw_only=True)
class CommunitySettings(Settings):
    method: Literal["auto", "fnmtf", "nmf", "gnmf", "bnmtf", "guimera"] = option(
        "auto",
        "auto searches for the highest modularity, and is fnmtf when --count is given. "
        "The last four are baselines that run on the driver.",
    )
    count: int | None = option(
        None, "How many communities. Default: estimated.", least=1, most=limits.FNMTF_COMMUNITIES
    )
    loss: Literal["poisson", "frobenius"] = option(
        "poisson", "What fnmtf minimises. frobenius is the published loss."
    )
    neighbours: int = option(5, "Nearest neighbours in fnmtf's regulariser.", least=1, most=100)
    alpha: float | None = option(
        None,
        "Weight of the regulariser on the dst side. Default: chosen on held-out edges.",
        least=0,
    )
    beta: float | None = option(None, "The same on the src side.", least=0)
    resolution: float = option(1.0, "Above 1 gives smaller communities, below 1 larger.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "guimera" and self.count is not None:
            raise InputError("--method guimera finds the number of communities. Leave out --count.")


_MEMBERS = (NODE, Role("community", "number", least=0))

COMMUNITIES = Job(
    "communities",
    "Find communities in a bipartite graph.",
    CommunitySettings,
    (EDGES, TRUTH),
    "bcd_spark.communities.job:fit",
    (
        EarlierRun(
            "previous",
            ("communities",),
            (TableSpec("src_nodes", _MEMBERS, ""), TableSpec("dst_nodes", _MEMBERS, "")),
            "An earlier run to start from. Its communities keep their numbers",
        ),
    ),
)
