"""The Python face of the `communities` job."""

from typing import Any

from bcd_spark.api.execute import call
from bcd_spark.api.result import Result
from bcd_spark.communities.settings import COMMUNITIES


def find_communities(edges: Any, **options: Any) -> Result:
    """Find communities in a bipartite graph.

    `edges` (src, dst, weight?) is a Spark DataFrame, an Arrow table, a pandas frame, a SciPy
    sparse matrix or a Parquet path. Keywords are the options of `bcd-spark communities`, such as
    `method`, `count`, `resolution`, `truth` and `previous`. The result has the tables `src_nodes`,
    `dst_nodes`, `communities` and `links`.
    """
    return call(COMMUNITIES, edges=edges, **options)
