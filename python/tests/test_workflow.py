"""The commands as Python functions."""

import html
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import foldwise

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
READERS = {
    "path": lambda path: path,
    "text": str,
    "pandas": pd.read_csv,
    "polars": lambda path: pl.read_csv(path, null_values="NA"),
    "lazy": lambda path: pl.scan_csv(path, null_values="NA"),
    "pyarrow": pyarrow.csv.read_csv,
}


def command(*words):
    line = [sys.executable, "-m", "foldwise", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def penguins():
    return pd.read_csv(PENGUINS)


@pytest.fixture(scope="module")
def model(penguins):
    return foldwise.fit(penguins, target="body_mass_g")


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("fit", {"target": "body_mass_g"}, ["--target", "body_mass_g"]),
        (
            "fit",
            {"target": "species", "folds": np.int64(3), "drop": ["island", "year"], "group": None},
            ["--target=species", "--folds=3", "--drop=island", "--drop=year"],
        ),
        ("cluster", {"k": 3, "no_scale": True}, ["-k3", "--no-scale"]),
        ("reduce", {"components": 2, "no_scale": False}, ["--components=2"]),
        ("density", {"seed": 4, "drop": "year", "memory": "1G"}, ["--seed=4", "--drop=year"]),
    ],
)
def test_every_kind_of_table_gives_the_commands_files(name, options, words, tmp_path):
    saved, page = tmp_path / "command.fw", tmp_path / "command.html"
    printed = command(name, PENGUINS, *words, "--json", "-o", saved, "--report", page).stdout
    for read in READERS.values():
        model = getattr(foldwise, name)(read(PENGUINS), **options)
        model.save(tmp_path / "python.fw")
        assert model.summary == json.loads(printed)
        assert (tmp_path / "python.fw").read_bytes() == saved.read_bytes()
        assert model.report() == page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("reader", "kind"),
    [("path", pa.Table), ("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("pyarrow", pa.Table)],
)
def test_predictions_are_the_commands_in_the_kind_of_table_given(model, reader, kind, tmp_path):
    model.save(tmp_path / "m.fw")
    printed = command("predict", tmp_path / "m.fw", PENGUINS, "--interval", 0.8).stdout
    expected = pyarrow.csv.read_csv(io.BytesIO(printed.encode()))
    predicted = model.predict(READERS[reader](PENGUINS), interval=0.8)
    assert type(predicted) is kind
    for name in ["prediction", "low", "high"]:
        assert_array_equal(np.asarray(predicted[name]), expected[name])


def test_a_pandas_index_and_kept_columns_come_back(model, penguins):
    rows = penguins.astype({"island": "category"}).iloc[[7, 2, 200]].set_axis(["b", "a", "b"])
    predicted = model.predict(rows, keep=["island", "year"])
    pd.testing.assert_frame_equal(predicted[["island", "year"]], rows[["island", "year"]])
    assert_array_equal(predicted["prediction"], model.predict(penguins)["prediction"].iloc[[7, 2, 200]])
    assert model.predict(penguins.iloc[:0]).shape == (0, 1)


def test_a_model_survives_a_file_and_a_pickle(model, penguins, tmp_path):
    model.save(tmp_path / "m.fw")
    for copy in [foldwise.load(tmp_path / "m.fw"), pickle.loads(pickle.dumps(model))]:
        assert copy.summary == model.summary
        assert copy.predict(penguins).equals(model.predict(penguins))


def test_evaluate_and_a_test_table_agree_with_numpy(penguins):
    known = penguins.dropna()
    train, test = known.iloc[::2], known.iloc[1::2]
    model = foldwise.fit(train, "body_mass_g", test=test)
    rmse = np.sqrt(np.mean((model.predict(test)["prediction"] - test["body_mass_g"]) ** 2))
    assert_allclose([model.evaluate(test)["test"]["rmse"]["value"], model.summary["test"]["rmse"]["value"]], rmse)


def test_a_notebook_gets_the_report_in_a_frame(model):
    assert f'srcdoc="{html.escape(model.report())}"' in model._repr_html_()
    assert "RMSE" in repr(model)


@pytest.mark.parametrize(
    ("option", "value"),
    [("folds", 1), ("folds", "many"), ("penalty", "rigde"), ("test_fractoin", 0.1), ("drop", "mass")],
)
def test_bad_options_raise_the_commands_messages(option, value):
    printed = command("fit", PENGUINS, "--target=species", f"--{option.replace('_', '-')}={value}").stderr
    with pytest.raises(ValueError, match=r"\w") as refusal:
        foldwise.fit(PENGUINS, target="species", **{option: value})
    assert str(refusal.value) in " ".join(printed.split())


def test_bad_tables_raise_the_usual_kinds_of_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        foldwise.fit(tmp_path / "absent.csv", target="y")
    with pytest.raises(TypeError, match="not ndarray"):
        foldwise.cluster(np.eye(3))
    with pytest.raises(ValueError, match="not a table"):
        foldwise.cluster(pa.chunked_array([[1, 2]]))
    with pytest.raises(ValueError, match="not a foldwise model"):
        foldwise.load(PENGUINS)


def test_a_row_for_a_table_or_cells_for_a_name_are_explained():
    frame = pd.read_csv(PENGUINS)
    with pytest.raises(TypeError, match="'species' holds one value"):
        foldwise.inspect(frame.iloc[0].to_dict())
    with pytest.raises(TypeError, match="not Series"):
        foldwise.inspect(frame.iloc[0])
    with pytest.raises(ValueError, match="target is the name of one of the table's columns"):
        foldwise.fit(frame, frame["species"])


@pytest.mark.parametrize("labels", [[False, True], [-1, 7], [0.5, 2.0], ["no", "yes"]])
def test_predicted_labels_keep_their_type(labels):
    x = np.linspace(-1, 1, 200)
    frame = pd.DataFrame({"x": np.sign(x) + x, "y": np.take(labels, x > 0)})
    assert foldwise.fit(frame, "y").predict(frame)["prediction"].equals(frame["y"])
    log = frame.assign(y=np.take(labels, np.arange(200) % 2), reward=np.arange(200) % 2 * x)
    assert foldwise.policy(log, "y", "reward").predict(frame)["action"].dtype == frame["y"].dtype


def test_awkward_pandas_columns_are_read():
    frame = pd.DataFrame(
        {
            0: [1, "two", "three", None] * 10,
            "bins": pd.cut(np.arange(40), 4),
            "nullable": pd.array([1, 2, None, 5] * 10, "Int64"),
            "when": pd.date_range("2024-01-01", periods=40, tz="Europe/Paris"),
            "sparse": pd.arrays.SparseArray([0.0, 1.5, 0.0, 2.5] * 10),
        }
    )
    read = [(column["name"], column["role"], column["missing"]) for column in foldwise.inspect(frame)["columns"]]
    assert read == [
        ("0", "categorical", 10),
        ("bins", "categorical", 0),
        ("nullable", "numeric", 10),
        ("when", "date", 0),
        ("sparse", "numeric", 0),
    ]


def test_denoise_changes_only_the_numbers(tmp_path):
    random = np.random.default_rng(0)
    signal = random.normal(size=(400, 2)) @ random.normal(size=(2, 12))
    frame = pd.DataFrame(signal + 0.3 * random.normal(size=signal.shape), index=np.arange(400)[::-1]).add_prefix("x")
    frame["site"] = pd.Categorical(random.choice(["a", "b"], 400))
    cleaned = foldwise.denoise(frame, report=tmp_path / "page.html")
    pd.testing.assert_series_equal(cleaned["site"], frame["site"])
    assert np.std(cleaned.iloc[:, :12].to_numpy() - signal) < 0.2
    assert "Removing noise" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_density_draws_rows_like_its_own(penguins):
    drawn = foldwise.density(penguins).sample(4000, seed=1)
    assert np.nanmean(drawn["body_mass_g"]) == pytest.approx(penguins["body_mass_g"].mean(), rel=0.02)


def test_the_order_of_the_rows_does_not_change_the_clusters():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 5)), columns=list("abcde"))
    inertias = [foldwise.cluster(frame.iloc[random.permutation(400)], k=6).summary["inertia"] for _ in range(8)]
    assert inertias == pytest.approx([inertias[0]] * 8, rel=1e-9)


def test_trees_continue_on_the_rows_that_exceed_the_memory():
    random = np.random.default_rng(0)
    columns = {f"x{index}": random.integers(2, size=110_000, dtype=np.int8) for index in range(100)}
    signal = sum(columns[f"x{index}"] ^ columns[f"x{index + 1}"] for index in range(4))
    table = {**columns, "y": signal + 0.5 * random.normal(size=110_000)}
    summary = foldwise.fit(table, "y", features="trees", memory="64M", split="random").summary
    (decision,) = [entry["sampled_members"] for entry in summary["decisions"] if "sampled_members" in entry]
    assert decision["row_fraction"] < 0.5 and decision["streamed_fraction"] == 1
    assert summary["test"]["rmse"]["value"] < 0.53
