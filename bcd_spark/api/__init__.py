"""The Python API: runs a job on tables of any kind, with or without Spark."""
