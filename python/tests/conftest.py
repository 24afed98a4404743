import shutil
import socket
import sys
from pathlib import Path

import pytest
from export_engines import start_postgres

import foldwise


@pytest.fixture(scope="session")
def connect_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="session")
def postgres():
    """A connection to a real PostgreSQL server on loopback."""
    with start_postgres() as connection:
        yield connection


@pytest.fixture(scope="session")
def spark(tmp_path_factory, connect_port):
    """Real Spark, with two executor processes on loopback."""
    pyspark = pytest.importorskip("pyspark", reason="Spark's tests need foldwise[spark]")
    if not shutil.which("java"):
        pytest.skip("Spark's tests need Java 17")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(connect_port),
        "spark.executorEnv.PYTHONPATH": str(Path(foldwise.__file__).parents[1]),
        # Short runs are quicker without the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", str(Path(pyspark.__file__).parent))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        yield session
        session.stop()
