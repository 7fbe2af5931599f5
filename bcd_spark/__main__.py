"""`python -m bcd_spark`."""

from bcd_spark.cli.main import main

main()
