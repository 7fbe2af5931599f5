"""spark-submit jobs/communities.py --help"""

from bcd_spark.cli.main import submit

submit("communities")
