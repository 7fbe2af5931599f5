"""spark-submit jobs/demo.py --help"""

from bcd_spark.cli.main import submit

submit("demo")
