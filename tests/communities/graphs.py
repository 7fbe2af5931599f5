"""Small graphs, and scores that share no code with the product."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from bcd_spark.communities.graph import Labels, build_graph
from bcd_spark.engine.jvm import to_arrow
from bcd_spark.engine.local import LocalRunner
from bcd_spark.engine.rows import scatter
from bcd_spark.engine.steps import Out

B = [(s, d) for sources, targets in (("ab", "xy"), ("cd", "zw")) for s in sources for d in targets]


def table(pairs):
    return pa.table(list(zip(*pairs)), names=["src", "dst", "weight"][: len(pairs[0])])


def planted(rows, columns, groups, p_in, p_out, seed, weighted=False):
    """A dense matrix with no empty row or column. Node i is in group i % groups."""
    rng = np.random.default_rng(seed)
    same = np.arange(rows)[:, None] % groups == np.arange(columns) % groups
    X = (rng.random((rows, columns)) < np.where(same, p_in, p_out)).astype(float)
    X[np.arange(max(rows, columns)) % rows, np.arange(max(rows, columns)) % columns] = 1
    return X * rng.uniform(0.5, 3, X.shape) if weighted else X


def edges_of(X):
    cells = sp.coo_array(X)
    return pa.table({"src": cells.row, "dst": cells.col, "weight": cells.data})


def members(nodes):
    nodes = nodes if isinstance(nodes, pa.Table) else to_arrow(nodes)
    return dict(zip(nodes["node"].to_pylist(), nodes["community"].to_pylist()))


def labels_of(found):
    """Each side's communities, in the order of the ids."""
    sides = members(found.src_nodes), members(found.dst_nodes)
    return [np.array([side[node] for node in sorted(side)]) for side in sides]


def barber(X, rows, columns, resolution=1.0):
    expected = np.outer(X.sum(axis=1), X.sum(axis=0)) / X.sum()
    return ((X - resolution * expected) * (rows[:, None] == columns)).sum() / X.sum()


class Blocked:
    """A dense matrix in blocks, with ways to pass whole arrays in and out."""

    def __init__(self, X, blocks):
        def send(part, chunk):
            rows = {name: chunk[name].to_numpy() for name in chunk.schema.names}
            return Out(rows=scatter(rows, rows["src"], part.blocks))

        self.runner = LocalRunner(blocks)
        self.graph = build_graph(self.runner, self.runner.scan(send, edges_of(X)).rows)
        self.keys = [
            [identity.keys for identity in self.runner.collect(layer.identity)]
            for layer in self.graph.layers
        ]

    def deal(self, side, values):
        return self.runner.deal([values[keys] for keys in self.keys[side]])

    def collect(self, side, shards):
        order = np.argsort(np.concatenate(self.keys[side]))
        return np.concatenate(self.runner.collect(shards))[order]

    def label(self, *sides):
        def send(part, nodes, labels):
            return nodes.labelled(labels.astype(np.int64))

        return [
            Labels.of(self.runner.step(send, layer.nodes, self.deal(side, sides[side])))
            for side, layer in enumerate(self.graph.layers)
        ]

    def read(self, labels):
        return [self.collect(side, each.own) for side, each in enumerate(labels)]
