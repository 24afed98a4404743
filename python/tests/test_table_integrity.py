"""Data frames and Parquet files keep their cells, types and meaning."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_workflow import command

import foldwise

ROW_COUNT = 120
CODES = np.arange(ROW_COUNT) % 4


def make_measurements():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=ROW_COUNT)
    return pd.DataFrame({name: factor + 0.2 * rng.normal(size=ROW_COUNT) for name in "abcd"})


PANDAS_COLUMNS = {
    "intervals": pd.cut(CODES, 3),
    "ordered": pd.Categorical.from_codes(CODES, ["z", "1.0", " m", "a", "unused"], ordered=True),
    "integer_categories": pd.Categorical(CODES * 10),
    "large": pd.array(2**60 + CODES, "Int64"),
    "unsigned": pd.array(CODES, "UInt8"),
    "float32": (CODES / 3).astype("float32"),
    "booleans": pd.array(CODES > 1, "boolean"),
    "mixed": np.array([1, "two", 3.5, "four"], object)[CODES],
    "decimals": [decimal.Decimal(int(code)) / 4 for code in CODES],
    "dates": [datetime.date(2024, 1, 1 + code) for code in CODES],
    "times": [datetime.time(code, 30) for code in CODES],
    "zoned": pd.to_datetime(CODES * 10**15 + 1, utc=True).tz_convert("America/New_York"),
    "durations": pd.to_timedelta(CODES * 90, unit="s"),
    "months": pd.period_range("2024-01", periods=4, freq="M")[CODES],
    "quarters": pd.period_range("2024Q1", periods=4, freq="Q")[CODES],
    "sparse": CODES * 1.5,
    "arrow": pd.array(CODES, "int32[pyarrow]"),
}


@pytest.mark.parametrize("name", PANDAS_COLUMNS)
def test_impute_fills_a_pandas_column_in_its_own_type(name):
    frame = make_measurements().assign(**{name: PANDAS_COLUMNS[name]}).set_axis(np.arange(ROW_COUNT)[::-1])
    frame.loc[5, name] = None
    if name == "sparse":
        frame[name] = frame[name].astype(pd.SparseDtype(float))
    filled = foldwise.impute(frame)
    assert filled.notna().all(axis=None)
    assert type(filled.loc[5, name]) in {type(cell) for cell in [filled.loc[row, name] for row in range(4)]}
    pd.testing.assert_frame_equal(filled.drop(index=5), frame.drop(index=5), check_exact=True)


def test_impute_and_denoise_keep_censored_values_and_dropped_columns():
    frame = make_measurements().assign(zip=10003 + CODES, batch=CODES, lists=[[1.0, np.nan]] * ROW_COUNT)
    frame["a"] = frame["a"].round(2).astype(object)
    frame.loc[[3, 4], "a"] = ["<0.5", None]
    filled, summary = foldwise.impute(frame, drop="batch", summary=True)
    assert (filled.loc[3, "a"], type(filled.loc[4, "a"]), summary["filled"]) == ("<0.5", float, 1)
    cleaned = foldwise.denoise(frame, drop="batch")
    assert cleaned.loc[3, "a"] == "<0.5"
    pd.testing.assert_frame_equal(cleaned.iloc[:, 4:], frame.iloc[:, 4:])


def test_polars_types_survive_impute_and_denoise():
    frame = pl.from_pandas(make_measurements()).with_columns(
        nothing=None,
        size=pl.Series(["small", "large", None] * 40, dtype=pl.Enum(["small", "unused", "large"])),
        text=pl.Series(["u", None, "v"] * 40),
        record=pl.struct("a"),
    )
    assert foldwise.denoise(frame).drop("a", "b", "c", "d").equals(frame.drop("a", "b", "c", "d"))
    filled = foldwise.impute(frame.lazy()).collect()
    assert filled.schema == frame.schema
    assert filled["size"].null_count() == filled["text"].null_count() == 0


def test_a_large_weight_is_no_sentinel():
    frame = make_measurements().assign(w=np.where(np.arange(ROW_COUNT) < 2, 999, 1 + CODES))
    assert foldwise.inspect(frame)["columns"][4]["missing"] == 2
    column = foldwise.fit(frame, "d", weight="w", features="linear").summary["columns"][4]
    assert (column["missing"], column["mean"]) == (0, pytest.approx(frame["w"].mean()))


def test_records_and_dicts_of_mappings_are_tables():
    frame = make_measurements()
    model = foldwise.fit(frame, "d")
    rows = frame.iloc[[7, 2]].assign(a=[np.nan, 0.5])
    expected = model.predict(rows)["prediction"].tolist()
    sparse_records = [row.dropna().to_dict() for _, row in rows.iterrows()]
    for table in (rows.to_dict(), rows.to_dict("records"), sparse_records):
        assert model.predict(table)["prediction"].to_pylist() == expected


def test_unseen_levels_and_empty_columns_warn():
    frame = make_measurements().assign(region=np.array(["north", "south"])[CODES % 2])
    model = foldwise.fit(frame, "d")
    with pytest.warns(UserWarning, match='"region".*120 rows.*"east"') as warnings:
        model.predict(frame.assign(region="east"))
    assert warnings[0].filename == __file__
    with pytest.warns(UserWarning, match='missing in 1 column.*"a"'):
        model.predict(pl.from_pandas(frame).with_columns(a=None))


@pytest.mark.parametrize(
    "classes",
    [pa.array([3, 7], pa.int8()), pa.array([2**60, 2**60 + 1]), pa.array([False, True]), pa.array(["1", "2"])],
    ids=str,
)
def test_predicted_classes_have_their_type_in_parquet(classes, tmp_path):
    table = pa.table({"x": CODES % 2 + np.linspace(0, 0.1, ROW_COUNT), "y": classes.take(CODES % 2)})
    pq.write_table(table, tmp_path / "in.parquet")
    foldwise.fit(table, "y").save(tmp_path / "classes.fw")
    foldwise.cluster(table, k=2).save(tmp_path / "clusters.fw")
    for name in ("classes", "clusters"):
        command("predict", tmp_path / f"{name}.fw", tmp_path / "in.parquet", "-o", tmp_path / f"{name}.pq")
    assert pq.read_table(tmp_path / "classes.pq")["prediction"].equals(table["y"])
    assert pq.read_table(tmp_path / "clusters.pq")["cluster"].type == pa.int64()


@pytest.mark.filterwarnings("ignore:.*(BDay|Period).*:FutureWarning")
@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "B", "D", "h", "min", "s"])
def test_periods_in_parquet_are_their_start_dates(frequency, tmp_path):
    periods = pd.period_range("1969-12-20", periods=ROW_COUNT, freq=frequency)
    frame = make_measurements().assign(a=np.arange(ROW_COUNT) + 0.5, period=periods)
    frame.assign(period=frame["period"].mask(frame.index == 9)).to_parquet(tmp_path / "in.parquet")
    expected = foldwise.inspect(frame.assign(period=periods.to_timestamp()))["columns"][4]["period"]
    assert foldwise.inspect(tmp_path / "in.parquet")["columns"][4]["period"] == expected
    command("impute", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    filled = pd.read_parquet(tmp_path / "out.parquet")["period"]
    assert filled.drop(index=9).equals(frame["period"].drop(index=9))
    assert abs(filled[9].ordinal - periods[9].ordinal) <= 1


def test_int96_reaches_the_year_9999(tmp_path):
    dates = pa.array([datetime.datetime(1500, 1, 1), datetime.datetime(9999, 12, 31)] * 5, pa.timestamp("us"))
    pq.write_table(pa.table({"x": dates}), tmp_path / "in.pq", use_deprecated_int96_timestamps=True, store_schema=False)
    assert foldwise.inspect(tmp_path / "in.pq")["columns"][0]["period"] == ["1500-01-01", "9999-12-31"]


@pytest.mark.parametrize("store_schema", [True, False])
def test_uuids_keep_their_parquet_type(store_schema, tmp_path):
    uuids = pa.array([uuid.UUID(int=row).bytes for row in range(ROW_COUNT)], pa.uuid())
    table = pa.table(make_measurements()).append_column("key", uuids)
    pq.write_table(table, tmp_path / "in.parquet", store_schema=store_schema)
    command("denoise", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["key"].equals(table["key"])
    assert pq.ParquetFile(tmp_path / "out.parquet").schema.column(4).logical_type.type == "UUID"
    assert command("denoise", tmp_path / "in.parquet").stdout.splitlines()[2].endswith(str(uuid.UUID(int=1)))


def test_a_pandas_file_keeps_its_index_and_claims_no_false_order(tmp_path):
    frame = make_measurements().assign(grade=PANDAS_COLUMNS["ordered"][::-1], count=pd.array(CODES, "Int64"))
    frame["count"] += (10 * frame["a"]).round().astype("Int64")
    frame = frame.set_axis(np.arange(ROW_COUNT) ** 2)
    frame.to_parquet(tmp_path / "in.parquet")
    command("denoise", tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    cleaned = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_series_equal(cleaned["grade"].astype(str), frame["grade"].astype(str))
    assert not cleaned["grade"].cat.ordered, "the file's dictionary is in order of first occurrence"
    assert cleaned["count"].dtype == float
