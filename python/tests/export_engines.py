"""Runs exported models on real engines. Each runner takes a model and a pyarrow table, and returns a pandas frame."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deployment_tables import list_component_kinds, read_predictor

SQL_ENGINES = ["duckdb", "sqlite", "postgres", "spark"]
ENGINES = [*SQL_ENGINES, "onnx"]
POSTGRES_TYPES = {
    pa.float64(): "float8",
    pa.int64(): "bigint",
    pa.bool_(): "boolean",
    pa.string(): "text",
    pa.large_string(): "text",
    pa.date32(): "date",
    pa.time64("us"): "time",
}


def find_postgres_directory():
    debian_programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    program = shutil.which("initdb") or next(reversed(debian_programs), None)
    if program is None:
        pytest.skip("PostgreSQL's tests need its server programs, such as Debian's package postgresql")
    return Path(program).resolve().parent


@contextmanager
def start_postgres():
    programs = find_postgres_directory()
    # The server refuses to run as root.
    user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
    password = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(password)
        if user:
            shutil.chown(directory, user)
        process_options = {"cwd": directory, "user": user, "stdout": subprocess.DEVNULL}
        cluster = ["--username=test", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C"]
        subprocess.run([programs / "initdb", "--pgdata=data", "--no-sync", *cluster], check=True, **process_options)
        settings = [f"--port={port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--jit=off"]
        command = [programs / "postgres", "-D", "data", "--fsync=off", "--log_min_messages=panic", *settings]
        with subprocess.Popen(command, **process_options) as server:
            try:
                with wait_for_connection(server, port, password) as connection:
                    yield connection
            finally:
                server.terminate()


def wait_for_connection(server, port, password, timeout=60):
    import psycopg

    deadline = time.monotonic() + timeout
    while True:
        try:
            return psycopg.connect(
                f"host=127.0.0.1 port={port} dbname=postgres user=test password={password}", autocommit=True
            )
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def list_rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def fetch_frame(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def run_duckdb(model, table, **options):
    import duckdb

    with duckdb.connect() as connection:
        connection.register("input", table)
        return fetch_frame(connection.execute(model.export(dialect="duckdb", **options)))


def run_sqlite(model, table, **options):
    def to_storable(cell):
        return cell.isoformat() if hasattr(cell, "isoformat") else cell

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE input ({', '.join(map(quote_name, table.column_names))})")
        rows = [list(map(to_storable, row)) for row in list_rows(table)]
        connection.executemany(f"INSERT INTO input VALUES ({', '.join('?' * table.num_columns)})", rows)
        return fetch_frame(connection.execute(model.export(dialect="sqlite", **options)))


def run_postgres(connection, model, table, **options):
    def describe_field(field):
        name = POSTGRES_TYPES.get(field.type) or ("timestamptz" if field.type.tz else "timestamp")
        return f"{quote_name(field.name)} {name}"

    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE input ({', '.join(map(describe_field, table.schema))})")
        with cursor.copy("COPY input FROM STDIN") as copy:
            for row in list_rows(table):
                copy.write_row(row)
        return fetch_frame(cursor.execute(model.export(dialect="postgres", **options)))


def run_spark(spark, model, table, **options):
    import pyarrow.parquet as pq

    # Spark evaluates a query on a local table in its optimizer, so only a file exercises its generated code.
    with tempfile.TemporaryDirectory() as directory:
        times = [field.name for field in table.schema if pa.types.is_time(field.type)]
        columns = [table[name].cast(pa.string()) if name in times else table[name] for name in table.column_names]
        pq.write_table(pa.table(columns, names=table.column_names), f"{directory}/input.parquet")
        spark.read.parquet(f"{directory}/input.parquet").createOrReplaceTempView("input")
        result = spark.sql(model.export(dialect="spark", **options))
        return pd.DataFrame(result.collect(), columns=result.columns)


def run_onnx(model, table):
    import onnx
    import onnxruntime

    def convert_column(node):
        cells = table[node.name].to_pylist()
        if node.type == "tensor(double)":
            return np.array(cells, dtype=float).reshape(-1, 1)
        return np.array(["" if cell is None else str(cell) for cell in cells], dtype=object).reshape(-1, 1)

    graph = model.export(format="onnx")
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {node.name: convert_column(node) for node in session.get_inputs()})
    return pd.DataFrame({node.name: values[:, 0] for node, values in zip(session.get_outputs(), outputs, strict=True)})


def get_runner(request, engine):
    if engine in ("postgres", "spark"):
        return partial({"postgres": run_postgres, "spark": run_spark}[engine], request.getfixturevalue(engine))
    return {"duckdb": run_duckdb, "sqlite": run_sqlite, "onnx": run_onnx}[engine]


def assert_equals_predict(actual, model, table, tolerance=1e-10):
    """`tolerance` is relative to a value, or to the median magnitude of its column."""
    expected = model.predict(table).to_pandas()
    assert list(actual.columns) == list(expected.columns)
    probabilities = expected.filter(regex="^p_")
    for name in probabilities.columns if probabilities.shape[1] else expected.columns:
        scale = 1 if probabilities.shape[1] else expected[name].abs().median()
        np.testing.assert_allclose(actual[name], expected[name], rtol=tolerance, atol=tolerance * scale)
    if probabilities.shape[1]:
        scores = np.sort(probabilities.to_numpy() * (read_predictor(model)["class_costs"] or 1), axis=1)
        is_decided = scores[:, -1] - scores[:, -2] > 20 * tolerance
        assert actual.prediction[is_decided].tolist() == expected.prediction[is_decided].tolist()


def check_export(request, engine, model, table):
    """A network is computed in `f32`, and so is the result of ONNX's operator for trees."""
    kinds = list_component_kinds(model)
    tolerance = 1e-4 if "network" in kinds else 1e-6 if engine == "onnx" and "trees" in kinds else 1e-9
    assert_equals_predict(get_runner(request, engine)(model, table), model, table, tolerance)
