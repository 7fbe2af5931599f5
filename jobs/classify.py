"""spark-submit jobs/classify.py --help"""

from bcd_spark.cli.main import submit

submit("classify")
