"""Supersteps over hash-partitioned blocks, on Spark or in this process."""
