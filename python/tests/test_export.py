"""Exports run on the real engines and give what `predict` gives."""

import sqlite3
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deployment_tables import (
    MIXED_MODELS,
    fit_mixed_model,
    list_component_kinds,
    make_category_table,
    make_learned_model,
    make_new_rows,
    read_predictor,
    replace_cells,
)
from export_engines import ENGINES, SQL_ENGINES, assert_equals_predict, check_export, get_runner, run_duckdb, run_onnx

import foldwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PENGUINS = Path(__file__).parents[2] / "examples/penguins.csv"
FIXTURES = Path(__file__).parents[2] / "crates/foldwise/tests/fixtures/format-1"


@cache
def fit_category_model(features="trees"):
    return foldwise.fit(make_category_table(np.random.default_rng(0)), "y", features=features, split="random")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("features", "task", "components"), MIXED_MODELS)
def test_each_component_equals_predict(request, engine, features, task, components):
    model = fit_mixed_model(features, task)
    assert components <= list_component_kinds(model)
    if features == "network" and engine in ("postgres", "spark"):
        with pytest.raises(ValueError, match=r"network component.*`--features additive,trees`"):
            model.export(dialect=engine)
    else:
        check_export(request, engine, model, make_new_rows(np.random.default_rng(1)))


@pytest.mark.parametrize("engine", ENGINES)
def test_target_statistics_of_large_categories_equal_predict(request, engine):
    model = fit_category_model()
    predictor = read_predictor(model)
    crosses = predictor["raw_prediction"]["components"][-1]["trees"]["statistics"]["crosses"]
    assert [variable["reading"] for variable in predictor["variables"]].count("code") == 2
    assert any(len(cross["variables"]) > 1 for cross in crosses)
    table = replace_cells(make_category_table(np.random.default_rng(1), 400), "user", ["u1", " U2", "nobody", "NA"])
    check_export(request, engine, model, table)


def test_a_level_of_one_row_is_not_stored_or_exported():
    users = pd.Series(make_category_table(np.random.default_rng(0))["user"].to_pylist()).value_counts()
    predictor = read_predictor(fit_category_model())
    crosses = predictor["raw_prediction"]["components"][-1]["trees"]["statistics"]["crosses"]
    names = {name for cross in crosses for name in cross["names"] if name}
    assert names == set(users.index[users >= 2])
    known = names | set(predictor["variables"][0]["reading"]["levels"]["names"])
    query = fit_category_model().export()
    hidden = [name for name in users.index if name not in known]
    assert hidden and not any(f"'{name.lower()}'" in query for name in hidden)


def make_time_columns(rng, row_count):
    seconds = rng.integers(1_600_000_000, 1_700_000_000, size=row_count)
    instants = pd.to_datetime(seconds * 10**6 + rng.integers(10**6, size=row_count), unit="us", utc=True).as_unit("us")
    local = instants.tz_convert("America/New_York")
    return local, {
        "date": pa.array(local.date),
        "zoned": pa.array(local),
        "utc": pa.array(instants),
        "iso_text": pa.array([moment.isoformat() for moment in local]),
        "yyyymmdd": pa.array(local.strftime("%Y%m%d").astype(int)),
        "unix": pa.array(seconds * 1000),
        "time": pa.array(local.floor("s", ambiguous=np.ones(row_count, bool)).time),
    }


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("notation", ["date", "zoned", "utc", "iso_text", "yyyymmdd", "unix", "time"])
def test_each_notation_of_time_equals_predict(request, engine, notation):
    rng = np.random.default_rng(0)
    local, columns = make_time_columns(rng, 500)
    target = np.sin(local.hour) + local.day_of_week + np.cos(local.month) + local.year + rng.normal(size=500) / 10
    table = pa.table({"created_date": columns[notation], "y": target.to_numpy()})
    model = foldwise.fit(table, "y", features="linear", split="random")
    assert read_predictor(model)["variables"][0]["column"]["kind"] == ("numbers" if notation == "time" else "dates")
    cells = {"yyyymmdd": [None, 0, 99999999, 20230229, 20240229, 20231301, 17000101], "unix": [None, 0, 5]}
    table = replace_cells(table, "created_date", cells.get(notation, [None]))
    if notation == "zoned":
        # A server's own zone must not matter.
        table = table.set_column(0, "created_date", table["created_date"].cast(pa.timestamp("us", "Asia/Tokyo")))
    check_export(request, engine, model, table)


@pytest.mark.parametrize("engine", ENGINES)
def test_levels_match_by_value_and_by_case_as_in_predict(request, engine):
    rng = np.random.default_rng(0)
    postcode, genotype = rng.integers(3, size=(2, 300))
    table = pa.table(
        {
            "postcode": np.array(["00123", "04567", "10001"])[postcode],
            "genotype": np.array(["AA", "Aa", "aa"])[genotype],
            "y": postcode + 3 * genotype + rng.normal(size=300) / 10,
        }
    )
    model = foldwise.fit(table, "y", features="linear")
    for postcodes in (["00123", "123", "4567.0", "7"], [123, 4567, 10001, 7], [123.0, 4567.0, 10001.0, 7.5]):
        rows = pa.table({"postcode": postcodes, "genotype": ["AA", "Aa", "aa", "aA"]})
        assert len(set(model.predict(rows)["prediction"].to_pylist())) == 4
        check_export(request, engine, model, rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_clipping_equals_predict(request, engine):
    x = np.random.default_rng(0).uniform(size=(4, 300))
    table = pa.table({f"x{index}": values for index, values in enumerate(x)} | {"y": np.exp(3 * x.sum(axis=0))})
    model = foldwise.fit(table, "y", features="additive", family="gamma")
    rows = pa.table({f"x{index}": [0.5, 1e3, -1e3] for index in range(4)})
    assert model.predict(rows)["prediction"][1].as_py() == read_predictor(model)["max_prediction"]
    check_export(request, engine, model, rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_forecast_equals_predict(request, engine):
    rng = np.random.default_rng(0)
    days = pd.date_range("2019-01-01", "2024-12-31")
    is_christmas = (days.month == 12) & (days.day == 25)
    sales = 50 + days.day_of_week + 9 * np.sin(days.day_of_year / 58) + 5 * (days.day < 4) - 30 * is_christmas
    table = pa.table({"day": days.date, "y": sales.to_numpy() + rng.normal(size=len(days))})
    model = foldwise.fit(table.slice(0, 1500), "y", time="day", features="additive")
    assert all(name in str(read_predictor(model)["variables"]) for name in ["holiday", "day_of_year", "day_of_month"])
    check_export(request, engine, model, replace_cells(table, "day", [None]))


@pytest.mark.parametrize("engine", ENGINES)
def test_an_exposure_multiplies_the_prediction_and_an_invalid_one_gives_none(request, engine):
    rng = np.random.default_rng(0)
    x, years = rng.uniform(0.1, 2, size=(2, 300))
    table = pa.table({"x": x, "years": years, "y": rng.poisson(years * np.exp(x))})
    model = foldwise.fit(table, "y", exposure="years", features="linear")
    check_export(request, engine, model, table)
    rows = pa.table({"x": [1.0] * 4, "years": [None, 0.0, -1.0, 2.0]})
    assert get_runner(request, engine)(model, rows).prediction.isna().tolist() == [True, True, True, False]


@pytest.mark.parametrize("engine", ["duckdb", "onnx"])
def test_features_from_unlabelled_rows_export_unless_they_are_a_graph(request, engine):
    model = make_learned_model({"dictionary": {"atoms": [1.0, 0.5, -0.3, 2.0], "threshold": 0.2}})
    check_export(request, engine, model, pa.table({"a": [0.1, -2.0, None, 9.0], "b": [1.0, 0.3, 0.7, -1.0]}))
    graph = {"feature_count": 2, "rows": [0, 0, 0, 1, 1, 0, 1, 1], "eigenvalues": [1] * 4, "values": list(range(16))}
    with pytest.raises(ValueError, match=r"neighbour graph.*`--features pairs`"):
        check_export(request, engine, make_learned_model({"graph": graph}), pa.table({"a": [0.0], "b": [0.0]}))


@pytest.mark.parametrize("engine", ["duckdb", "onnx"])
@pytest.mark.parametrize("name", ["regression", "classification", "fit/kernel", "fit/dictionary", "fit/polynomial"])
def test_a_format_1_model_exports(request, engine, name):
    model = foldwise.load(FIXTURES / f"{name}.fw")
    rows = pd.read_csv(FIXTURES / "fit/rows.csv" if name.startswith("fit/") else PENGUINS)
    check_export(request, engine, model, pa.Table.from_pandas(rows))


@pytest.mark.parametrize("engine", SQL_ENGINES)
def test_kept_columns_come_first(request, engine):
    model = fit_category_model("additive")
    table = make_category_table(np.random.default_rng(1), 50).append_column("v0", pa.array(range(50)))
    actual = get_runner(request, engine)(model, table, keep=["v0", "region"]).sort_values("v0")
    assert list(actual.columns) == ["v0", "region", "prediction", "p_false", "p_true"]
    np.testing.assert_allclose(actual.p_true, model.predict(table)["p_true"], atol=1e-9)


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres", "onnx"])
def test_no_rows_and_only_missing_cells_run(request, engine):
    # DuckDB plans a query of trees for seconds, however few its rows.
    model = fit_mixed_model(*(("linear", "multiclass") if engine == "duckdb" else ("trees", "regression")))
    table = make_new_rows(np.random.default_rng(1))
    assert get_runner(request, engine)(model, table.slice(0, 0)).shape == (0, model.predict(table).num_columns)
    check_export(request, engine, model, pa.Table.from_pylist([{}], table.schema))


@pytest.mark.parametrize(("argument", "quoted"), [("a.b c", '"a"."b c"'), ('"a.b"', '"a.b"'), ('x"; --', '"x""; --"')])
def test_the_table_name_is_quoted(argument, quoted):
    assert f"FROM {quoted} AS t" in fit_mixed_model("linear", "multiclass").export(table=argument)


def test_sqlite_reads_empty_text_as_missing_and_reports_an_absent_column():
    model = foldwise.fit({"x": np.arange(100.0) ** 1.1, "y": np.arange(100.0)}, "y", features="linear")
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE input (x TEXT); INSERT INTO input VALUES (''), ('NA'), ('20.5')")
    actual = [value for (value,) in connection.execute(model.export(dialect="sqlite"))]
    assert actual == pytest.approx(model.predict({"x": [None, None, 20.5]})["prediction"].to_pylist())
    connection.execute("ALTER TABLE input RENAME COLUMN x TO z")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        connection.execute(model.export(dialect="sqlite"))


def test_onnx_refuses_a_date_that_is_not_iso_8601():
    table = make_new_rows(np.random.default_rng(1)).slice(0, 2).drop_columns("sold")
    with pytest.raises(Exception, match="must be empty or ISO 8601"):
        run_onnx(fit_mixed_model("linear", "multiclass"), table.append_column("sold", [["2024-01-31", "31/01/2024"]]))


def test_an_input_named_as_an_output_exports():
    rng = np.random.default_rng(0)
    table = pa.table({"prediction": rng.normal(size=100), "foldwise_0": rng.normal(size=100)})
    model = foldwise.fit(table.append_column("y", table["prediction"]), "y", features="linear")
    assert_equals_predict(run_duckdb(model, table), model, table)
    assert_equals_predict(run_onnx(model, table.rename_columns(["prediction_input", "foldwise_0"])), model, table)


@pytest.mark.parametrize("format", ["sql", "onnx"])
def test_a_text_component_is_refused_with_the_features_that_avoid_it(format):
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "bad", "fine", "item", "late", "very", "box", "sent"], size=(400, 7))
    table = {"review": [" ".join(row) for row in words], "x": rng.normal(size=400), "y": (words == "good").sum(axis=1)}
    options = {"text": "review", "task": "regression"}
    with pytest.raises(ValueError, match=r'text .* column "review".*`--features additive,trees,network`'):
        foldwise.fit(table, "y", **options).export(format=format)
    assert foldwise.fit(table, "y", features="additive,trees,network", **options).export(format=format)


def test_bad_options_are_named():
    model = fit_mixed_model("linear", "multiclass")
    for options, message in [
        ({"format": "onnx", "table": "t"}, "`--table` applies only to `--format sql`"),
        ({"table": "a..b"}, "`--table` must be a name"),
        ({"keep": "prediction"}, "two columns of that name"),
        ({"dialect": "oracle"}, "possible values: duckdb, sqlite, postgres, spark"),
        ({"dialect": "spark", "table": "${x}"}, "cannot be a name in Spark"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.export(**options)
    with pytest.raises(ValueError, match="a model from `fit` is required"):
        foldwise.load(FIXTURES / "cluster.fw").export()


def test_the_command_writes_what_python_returns(tmp_path):
    model = fit_mixed_model("linear", "multiclass")
    model.save(tmp_path / "model.fw")

    def run_export(*arguments):
        command = [sys.executable, "-m", "foldwise", "export", "model.fw", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    assert run_export("--dialect", "spark").stdout == model.export(dialect="spark")
    assert run_export("-o", "model.onnx").returncode == 0
    assert (tmp_path / "model.onnx").read_bytes() == model.export(tmp_path / "other.onnx")
    assert (tmp_path / "other.onnx").exists()
    assert "needs `-o`" in run_export("--format", "onnx").stderr
    assert run_export("-o", "model.fw").returncode != 0
    assert foldwise.load(tmp_path / "model.fw").summary == model.summary
