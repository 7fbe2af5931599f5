"""spark-submit jobs/trust.py --help"""

from bcd_spark.cli.main import submit

submit("trust")
