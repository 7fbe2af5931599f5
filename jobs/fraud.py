"""spark-submit jobs/fraud.py --help"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # for a checkout that is not installed

from bcd_spark.cli.main import submit

submit("fraud")
