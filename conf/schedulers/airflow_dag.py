"""The nightly refresh for Airflow 3. Copy it to the DAG folder, and set the three paths."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

CHECKOUT = "/opt/bcd-spark"
RATINGS = "hdfs:///data/ratings"
STORE = "hdfs:///recommendations"

with DAG(
    "bcd_spark_refresh",
    schedule="30 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
):
    BashOperator(
        task_id="refresh",
        # Client mode, so that the exit status is the job's own.
        bash_command=(
            'spark-submit --properties-file "$CHECKOUT/conf/spark-cluster.conf" --master yarn '
            '"$CHECKOUT/jobs/refresh.py" --ratings "$RATINGS" --store "$STORE" --keep 14 '
            '--date "$DAY"'
        ),
        env={
            "CHECKOUT": CHECKOUT,
            "RATINGS": RATINGS,
            "STORE": STORE,
            "DAY": "{{ ((dag_run.logical_date or dag_run.run_after) - macros.timedelta(1)) | ds }}",
        },
        append_env=True,
        # A retry is safe. If the night was held back, it is quick and is held back again.
        retries=2,
        retry_delay=timedelta(minutes=15),
    )
