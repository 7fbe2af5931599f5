"""spark-submit jobs/generate.py --help"""

from bcd_spark.cli.main import submit

submit("generate")
