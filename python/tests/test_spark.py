"""Rows on Spark against the same rows in memory."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import foldwise

pyspark = pytest.importorskip("pyspark", reason="Spark's tests need foldwise[spark]")

# More than the search's sample holds, so that the learners' passes run on the executors.
MANY_ROWS = 45_000


def sales(rows):
    random = np.random.default_rng(0)
    size, shop, day = random.normal(size=rows), random.integers(3, size=rows), random.integers(700, size=rows)
    cents = random.integers(10_000, size=rows)
    amount = 2 * size + shop + day / 400 + cents / 5000 + random.normal(size=rows)
    return pa.table(
        {
            "size.cm": pa.array(size, mask=random.random(rows) < 0.05),
            "shop": pa.array(np.array(["north", "süd", "west"])[shop], mask=random.random(rows) < 0.05),
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(days)) for days in day],
            "price": pa.array([decimal.Decimal(int(count)) / 100 for count in cents], pa.decimal128(9, 2)),
            "amount": pa.array(amount, mask=random.random(rows) < 0.01),
            "big": (amount > 3).astype(float),
        }
    )


@pytest.fixture(scope="module")
def many(spark, tmp_path_factory):
    """The rows, and the same on Spark in partitions of nearly all, none and three."""
    table, folder = sales(MANY_ROWS), tmp_path_factory.mktemp("sales")
    parts = []
    for name, part in {"most": table.slice(3), "none": table.slice(0, 0), "few": table.slice(0, 3)}.items():
        pq.write_table(part, folder / name)
        parts.append(spark.read.parquet(str(folder / name)))
    frame = parts[0].union(parts[1]).union(parts[2])
    sizes = frame.groupBy(pyspark.sql.functions.spark_partition_id()).count().collect()
    assert dict(sizes) == {0: MANY_ROWS - 3, 2: 3}
    return table, frame


@pytest.fixture(scope="module")
def few(spark):
    table = sales(400)
    return table, spark.createDataFrame(table).repartition(2).cache()


def assert_same_predictions(found, expected):
    assert found.column_names == expected.column_names
    for name in expected.column_names:
        if pa.types.is_floating(expected[name].type):
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, atol=1e-6)
        else:
            assert found[name].to_pylist() == expected[name].to_pylist()


def assert_same_fit(found, expected, table):
    assert found.summary["split"] == expected.summary["split"]
    assert found.summary["chosen"]["strength"] == pytest.approx(expected.summary["chosen"]["strength"])
    for name, score in expected.summary["test"].items():
        assert found.summary["test"][name] == pytest.approx(score, rel=1e-6)
    assert_same_predictions(found.predict(table), expected.predict(table))


def test_a_classifier_matches_and_leaves_nothing_cached(spark, many):
    table, frame = many
    options = {"target": "big", "drop": "amount", "features": "linear"}
    cached = spark.sparkContext._jsc.getPersistentRDDs().size()
    assert_same_fit(foldwise.fit(frame, **options), foldwise.fit(table, **options), table)
    assert spark.sparkContext._jsc.getPersistentRDDs().size() == cached
    assert spark.conf.get("spark.sql.execution.arrow.maxBytesPerBatch", None) is None
    assert len(spark.sparkContext.statusTracker()._jtracker.getExecutorInfos()) == 3  # The driver counts as one.


def test_a_regression_matches_though_tasks_fail_once(many, monkeypatch, tmp_path):
    def failing_once(name):
        def work(*arguments):
            from foldwise import _spark

            yield from getattr(_spark, name)(*arguments)
            if pyspark.TaskContext.get().partitionId() == 0 and not (tmp_path / name).exists():
                (tmp_path / name).touch()
                raise RuntimeError("the task fails after it has answered")

        return work

    for name in ("_pack_partition", "_scan_partition"):
        monkeypatch.setattr(f"foldwise._spark.{name}", failing_once(name))
    table, frame = many
    assert_same_fit(foldwise.fit(frame, "amount", drop="big"), foldwise.fit(table, "amount", drop="big"), table)
    assert len(list(tmp_path.iterdir())) == 2


def test_cluster_and_reduce_match(few):
    table, frame = few
    for learn, options in ((foldwise.cluster, {"k": 3}), (foldwise.reduce, {"components": 2})):
        assert_same_predictions(learn(frame, **options).predict(table), learn(table, **options).predict(table))


def test_executors_merge_the_answers_of_many_partitions(spark, few, monkeypatch):
    monkeypatch.setattr("foldwise._spark.MOST_ANSWERS", 2)
    table, frame = few
    for found, expected in zip(
        *(foldwise.inspect(rows)["columns"] for rows in (frame.repartition(3), table)), strict=True
    ):
        assert (found["role"], found["missing"]) == (expected["role"], expected["missing"])
        assert found.get("mean") == pytest.approx(expected.get("mean"))


def test_predict_adds_columns_to_the_frame(few):
    table, frame = few
    model = foldwise.fit(table, "amount")
    result = model.predict(frame, interval=0.9).toArrow()
    assert result.column_names == [*table.column_names, "prediction", "low", "high"]
    assert result["price"].type == table["price"].type and len(result) == len(table)
    expected = model.predict(result.select(table.column_names), interval=0.9)
    assert_same_predictions(result.select(expected.column_names), expected)
    assert model.predict(frame, keep="day").columns == ["day", "prediction"]
    with pytest.raises(ValueError, match="already has a column 'prediction'"):
        model.predict(model.predict(frame))
    with pytest.raises(ValueError, match="shop"):
        model.predict(frame.drop("shop"))


def test_errors_keep_their_kind(spark, few):
    table, frame = few
    with pytest.raises(ValueError, match="no rows"):
        foldwise.fit(frame.limit(0), "amount")
    with pytest.raises(ValueError, match="colour"):
        foldwise.fit(frame, "amount", drop="colour")
    with pytest.raises(ValueError, match="toArrow"):
        foldwise.fit(table, "amount", test=frame)
    with pytest.raises(pyspark.errors.PySparkException, match="a broken source"):
        foldwise.inspect(spark.range(0, 1, 1, 1).selectExpr("id", "cast(raise_error('a broken source') as int) x"))


def test_a_pipeline_saves_and_loads(few, tmp_path):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.feature import VectorAssembler

    from foldwise.spark import Clusterer, Predictor

    table, frame = few
    stages = [
        VectorAssembler(inputCols=["price"], outputCol="vector"),
        Predictor(labelCol="big", inputCols=["size.cm", "shop", "vector"], features="linear", options={"folds": 3}),
        Clusterer(inputCols=["size.cm"], k=2, predictionCol="segment"),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    Pipeline.load(str(tmp_path / "pipeline")).fit(frame).save(str(tmp_path / "model"))
    fitted = PipelineModel.load(str(tmp_path / "model"))
    result = fitted.transform(frame).drop("vector").toArrow()
    assert set(result["segment"].to_pylist()) == set(fitted.stages[2].model.predict(table)["cluster"].to_pylist())
    assert result["prediction"].type == table["big"].type
    expected = foldwise.fit(table.select(["size.cm", "shop", "price", "big"]), "big", features="linear", folds=3)
    np.testing.assert_allclose(result["p_1"], expected.predict(result)["p_1"], atol=1e-6)


def test_spark_connect(spark, connect_port):
    pytest.importorskip("grpc", reason="Spark Connect needs pyspark[connect]")
    # A process holds either a classic session or a remote one.
    client = f"""
import foldwise, numpy, pyspark.sql
session = pyspark.sql.SparkSession.builder.remote("sc://127.0.0.1:{connect_port}").getOrCreate()
frame = session.range(0, 200, 1, 2).selectExpr("sin(id) x", "3 * sin(id) + cos(7 * id) y")
found = foldwise.fit(frame, "y", features="linear").predict(frame).toArrow()
expected = foldwise.fit(frame.toArrow(), "y", features="linear").predict(found)
numpy.testing.assert_allclose(found["prediction"], expected["prediction"], atol=1e-9)
"""
    subprocess.run([sys.executable, "-c", client], check=True, timeout=600)


def test_codes_sentinels_and_local_times_are_read_as_in_memory(spark):
    rows = np.arange(600)
    hours = pa.array(1_700_000_000 + 3600 * rows, pa.timestamp("s", "Asia/Tokyo")).cast(
        pa.timestamp("us", "Asia/Tokyo")
    )
    x = np.where(rows > 590, -999, np.sin(rows))
    table = pa.table({"at": hours, "account": 2**60 + rows % 3, "x": x, "y": rows % 3 + np.cos(7 * rows)})
    earlier_zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        frame = spark.createDataFrame(table)
        found, expected = (foldwise.fit(rows, "y", features="linear") for rows in (frame, table))
        assert found.summary["columns"][0]["period"] == expected.summary["columns"][0]["period"]
        assert found.summary["notes"] == expected.summary["notes"]
        assert_same_predictions(found.predict(frame).select("prediction").toArrow(), expected.predict(table))
    finally:
        spark.conf.set("spark.sql.session.timeZone", earlier_zone)
