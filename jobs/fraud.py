"""spark-submit jobs/fraud.py --help"""

from bcd_spark.cli.main import submit

submit("fraud")
