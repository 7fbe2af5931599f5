"""Communities in bipartite graphs."""
