"""Small inputs for the tests, and results as arrays."""

import numpy as np
import pyarrow as pa


def table(names, *rows):
    """table("src dst", (1, 2), (3, 4)) builds an Arrow table from rows."""
    return pa.table(dict(zip(names.split(), map(list, zip(*rows)))))


def edges_of(weights):
    """A symmetric matrix as an edge table that lists each pair once."""
    src, dst = np.nonzero(np.triu(weights))
    return pa.table({"src": src, "dst": dst, "weight": weights[src, dst]})


def labels_of(given):
    return table("node label", *given.items())


def cells_of(matrix, names):
    """Every cell as a row: (node, label, probability) or (src_label, dst_label, value)."""
    return table(names, *((i, j, value) for (i, j), value in np.ndenumerate(matrix)))


def random_tree(rng, nodes, weighted):
    weights = np.zeros((nodes, nodes))
    for child in range(1, nodes):
        weights[rng.integers(child), child] = rng.integers(1, 9) / 4 if weighted else 1
    return weights + weights.T


def random_graph(rng, nodes, extra, weighted):
    """A tree with about `extra` more edges."""
    tree = random_tree(rng, nodes, weighted)
    more = np.triu(rng.random(tree.shape) < 2 * extra / nodes**2, 1) * (0.75 if weighted else 1)
    return np.maximum(tree, more + more.T)


def planted(rng, affinity, nodes, edges, known, shares=None):
    """Edges, labels and truth of a graph in which classes a and b link as affinity[a, b]."""
    classes = rng.choice(len(affinity), nodes, p=shares)
    src, dst = rng.integers(nodes, size=(2, int(edges * affinity.max() / affinity.mean())))
    kept = rng.random(len(src)) < affinity[classes[src], classes[dst]] / affinity.max()
    src, dst = np.unique(np.sort([src[kept], dst[kept]], axis=0), axis=1)
    everyone, count = pa.table({"node": np.arange(nodes), "label": classes}), int(known * nodes)
    return {
        "edges": pa.table({"src": src, "dst": dst}),
        "labels": everyone.slice(0, count),
        "truth": everyone.slice(count),
    }


def by_node(result):
    """{node: row}, or {(side, node): row} for a bipartite graph."""
    rows = result.predictions.to_pylist()
    return {(row["side"], row["node"]) if "side" in row else row["node"]: row for row in rows}


def probabilities(result):
    """A row for each node in order, src before dst. An unreached node's is NaN."""
    order = [("side", "descending")] * result.settings["bipartite"] + [("node", "ascending")]
    nothing = [np.nan] * len(result.metrics["classes"])
    rows = result.predictions.sort_by(order)["probabilities"].to_pylist()
    return np.array([row or nothing for row in rows])
