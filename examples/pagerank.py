"""PageRank as a new job: python examples/pagerank.py pagerank --edges EDGES --output DIR

r = (1 - damping * (rank that has an edge to follow)) / n + damping * A'(r / out-degree)
"""

import numpy as np
import pyarrow as pa

from bcd_spark.cli.main import main
from bcd_spark.engine.blocks import Route, link
from bcd_spark.engine.rows import gather
from bcd_spark.engine.steps import Out
from bcd_spark.job import Job
from bcd_spark.options import Settings
from bcd_spark.run import Findings
from bcd_spark.tables.load import names_of
from bcd_spark.tables.roles import EDGES

DAMPING = 0.85


def build(part, inbox):
    rows = gather(inbox)
    linked = link(rows["src"], rows["dst"], part.blocks)
    return Out(linked=linked, requests=linked.ghosts.request())


def complete(part, linked, requests):
    """Take in the nodes that only receive edges."""
    nodes = np.union1d(linked.nodes, np.concatenate(requests))
    block = nodes, np.searchsorted(nodes, linked.nodes), Route.to(nodes, requests)
    return Out(len(nodes), block=block)


def spread(part, linked, block, inbox, *, base):
    (nodes, senders, route), edges = block, linked.edges
    rank = base + (route.add_up(inbox, len(nodes)) if inbox else np.zeros(len(nodes)))
    shares = DAMPING * rank[senders] / edges.counts()
    sent = np.bincount(edges.indices, shares[edges.sources()], len(linked.ghosts)).astype(float)
    return Out(sent.sum(), rank=rank, inbox=linked.ghosts.send(sent))


def tabulate(part, block, rank, names):
    return Out(table=pa.table({"node": names.spell(block[0]), "rank": rank}))


def fit(run, settings):
    runner, edges = run.runner, run.load("edges", by="src")
    names = names_of(runner, edges.ids["src"], edges.ids["dst"])
    built = runner.step(build, edges.rows)
    completed = runner.step(complete, built.linked, built.requests)
    count, inbox, sent = completed.total, None, 0
    for _ in range(iterations := settings.iterations or 30):
        done = runner.step(spread, built.linked, completed.block, inbox, base=(1 - sent) / count)
        inbox, sent = done.inbox, done.total
    table = runner.step(tabulate, completed.block, done.rank, names).table
    return Findings({"ranks": table}, {"nodes": count}, iterations, converged=False)


PAGERANK = Job("pagerank", "Rank nodes.", Settings, (EDGES,), f"{__name__}:fit")

if __name__ == "__main__":
    main(more=[PAGERANK])
