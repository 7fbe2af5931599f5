"""spark-submit jobs/recommend.py --help"""

from bcd_spark.cli.main import submit

submit("recommend")
