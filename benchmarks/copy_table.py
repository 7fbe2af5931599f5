"""The floor under any PySpark command: start, read a table and write it back."""

import sys

from pyspark.sql import SparkSession

if __name__ == "__main__":
    master, source, target = sys.argv[1:]
    builder = SparkSession.builder.master(master).config("spark.ui.enabled", "false")
    session = builder.getOrCreate()
    session.read.parquet(source).write.parquet(target)
    session.stop()
