"""spark-submit jobs/predict.py --help"""

from bcd_spark.cli.main import submit

submit("predict")
