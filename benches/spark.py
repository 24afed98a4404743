"""5 folds x 10 penalties in one Spark session: `foldwise.fit` against MLlib's CrossValidator.

Both start from a cached DataFrame in the form that they read, and are scored on the same 100,000 fresh rows. Each first
does the whole job on those, to warm up the JVM and start any Python workers. foldwise's time includes packing,
profiling, a held-out test and its diagnosis. Needs psutil, and a system BLAS for MLlib (on Debian,
libopenblas0-serial).
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import MulticlassClassificationEvaluator, RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.regression import LinearRegression
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import Column, DataFrame, SparkSession, functions

import foldwise


def generate(spark: SparkSession, rows: int, width: int, job: str, seed: int) -> DataFrame:
    """Correlated normal features, and a label that is linear in them."""
    frame = spark.range(rows).select(*(functions.randn(1000 * (seed + i)).alias(f"z{i}") for i in range(width + 1)))
    frame = frame.selectExpr(*(f"z{i} + 0.5 * z{i + 1} as x{i}" for i in range(width)))
    slopes = np.random.default_rng(0).normal(size=width) * 2 / np.sqrt(width)
    signal = " + ".join(f"{slope}D * x{i}" for i, slope in enumerate(slopes))
    label = {
        "ridge": f"{signal} + randn({seed - 500})",
        "logistic": f"double(rand({seed - 500}) < 1 / (1 + exp({signal})))",
    }
    return cached(frame.selectExpr("*", f"{label[job]} as label"))


def cached(frame: DataFrame) -> DataFrame:
    frame.cache().count()
    return frame


def processor_seconds() -> float:
    """Of this process, the JVM and its Python workers."""
    return sum(sum(process.cpu_times()[:4]) for process in [psutil.Process(), *psutil.Process().children(True)])


@contextmanager
def timed(spark: SparkSession, name: str) -> Iterator[None]:
    spark.sparkContext.setJobGroup(name, name)
    start, used = time.perf_counter(), processor_seconds()
    yield
    jobs = len(spark.sparkContext.statusTracker().getJobIdsForGroup(name))
    print(f"{name}: {time.perf_counter() - start:.1f} s, {processor_seconds() - used:.1f} s of CPU, {jobs} jobs")


def print_loss(scored: DataFrame, job: str, prediction: Column) -> None:
    error = functions.abs(prediction - scored["label"])
    loss = error**2 if job == "ridge" else -functions.log(1 - error)
    print(f"  loss on fresh rows: {scored.select(functions.avg(loss)).collect()[0][0]:.6f}", flush=True)


def run_foldwise(spark: SparkSession, job: str, train: DataFrame, fresh: DataFrame) -> None:
    for name, rows in (("warm-up", fresh), ("timed", train)):
        with timed(spark, f"{job}, foldwise, {name}"):
            model = foldwise.fit(rows, "label", features="linear")
    print_loss(model.predict(fresh), job, functions.col("prediction" if job == "ridge" else "p_1"))


def run_mllib(spark: SparkSession, job: str, train: DataFrame, fresh: DataFrame) -> None:
    assembler = VectorAssembler(inputCols=train.columns[:-1], outputCol="features")
    train, fresh = (cached(assembler.transform(rows).select("features", "label")) for rows in (train, fresh))
    learner = LinearRegression() if job == "ridge" else LogisticRegression()
    evaluator = RegressionEvaluator() if job == "ridge" else MulticlassClassificationEvaluator(metricName="logLoss")
    grid = ParamGridBuilder().addGrid(learner.regParam, np.logspace(-6, -1, 10).tolist()).build()
    validator = CrossValidator(estimator=learner, estimatorParamMaps=grid, evaluator=evaluator, numFolds=5, seed=0)
    for name, rows in (("warm-up", fresh), ("timed", train)):
        with timed(spark, f"{job}, MLlib, {name}"):
            model = validator.fit(rows)
    prediction = functions.col("prediction") if job == "ridge" else vector_to_array(functions.col("probability"))[1]
    print_loss(model.transform(fresh), job, prediction)
    train.unpersist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=50)
    parser.add_argument("--jobs", nargs="+", choices=["ridge", "logistic"], default=["ridge", "logistic"])
    parser.add_argument("--no-mllib", action="store_true", help="time foldwise alone")
    arguments = parser.parse_args()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"spark.driver.memory": "6g", "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    print(f"Spark {spark.version}, {arguments.rows} x {arguments.width}, MLlib's BLAS: {blas}")
    for job in arguments.jobs:
        train = generate(spark, arguments.rows, arguments.width, job, seed=1)
        fresh = generate(spark, 100_000, arguments.width, job, seed=100_000)
        run_foldwise(spark, job, train, fresh)
        if not arguments.no_mllib:
            run_mllib(spark, job, train, fresh)
        spark.catalog.clearCache()


if __name__ == "__main__":
    main()
