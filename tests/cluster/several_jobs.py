"""For spark-submit: runs the command lines in a JSON file in one application, to save start-ups."""

import json
import sys

from bcd_spark.cli.main import main
from bcd_spark.cli.session import SessionOptions, spark_session

with open(sys.argv[1]) as file, spark_session("several jobs", SessionOptions()):
    for words in json.load(file):
        main(words)
