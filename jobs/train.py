"""spark-submit jobs/train.py --help"""

from bcd_spark.cli.main import submit

submit("train")
