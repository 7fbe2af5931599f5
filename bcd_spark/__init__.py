"""Bipartite communities, social recommendation and node classification on Spark."""

__version__ = "0.1.0"
