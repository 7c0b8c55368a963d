"""One cluster for all the tests: two executor processes, on the loopback address only."""

import os
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

import nonlin.spark

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.executorEnv.NONLIN_NUM_THREADS": "4",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.codegen.fallback": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.catalogImplementation": "in-memory",
    # No job starts before both executors are up.
    "spark.cores.max": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    # The workers write under SPARK_HOME, so it must not be PySpark's own folder.
    home = tmp_path_factory.mktemp("spark")
    for folder in ("bin", "jars", "python"):
        (home / folder).symlink_to(Path(pyspark.__file__).parent / folder)
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
    )
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=SETTINGS)
    with builder.config(
        "spark.sql.warehouse.dir", str(home / "warehouse")
    ).getOrCreate() as session:
        nonlin.spark.register(session)
        yield session
