"""Tables for the tests of explanations, exports and single rows."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import foldwise

PLANS = ["basic", "Plus", "o'pro", 'say "hi"', "back\\slash", "${env:HOME}", "Ünï ΟΔΟΣ", "two\nlines", "'; --"]
# Each `features`, the task, and the components that the model must have for a test to cover them.
MIXED_MODELS = [
    ("linear", "multiclass", {"linear", "categorical"}),
    ("poly:3", "counts", {"tensor"}),
    ("pairs", "binary", {"spline", "tensor"}),
    ("kernel", "multiclass", {"kernel"}),
    ("trees", "regression", {"trees"}),
    ("trees", "multiclass", {"trees"}),
    ("network", "multiclass", {"network"}),
]


def make_mixed_table(rng, row_count=700, task="regression"):
    """Numbers with missing cells and a sentinel, awkward names and levels, integer codes, booleans and timestamps."""
    a, b, noise = rng.normal(size=(3, row_count))
    plan = rng.integers(len(PLANS), size=row_count)
    store = rng.integers(70, size=row_count)
    is_member = rng.random(row_count) < 0.4
    sold = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900 * 24, size=row_count), unit="h")
    calendar = (sold.day_of_week >= 5) + np.cos(sold.month.to_numpy() / 2) + (sold.hour > 11)
    signal = 2 * np.sin(2 * a) + 2 * a * b + plan % 3 + np.sin(store) + is_member + calendar
    signal += 0.3 * rng.normal(size=row_count)
    targets = {
        "regression": signal,
        "counts": rng.poisson(np.exp(np.minimum(signal, 8) / 3)),
        "binary": signal > 2,
        "multiclass": np.array(["low", "mid'dle", "high"])[np.digitize(signal, [1, 3.5])],
    }
    return pa.table(
        {
            "a": pa.array(a.round(3), mask=rng.random(row_count) < 0.05),
            'unit "price" `x`': b.round(3),
            "noise": np.where(rng.random(row_count) < 0.05, -999, np.abs(noise).round(3)),
            "plan": pa.array(np.array(PLANS)[plan], mask=rng.random(row_count) < 0.05),
            "store_id": store * 7 + 1000,
            "is_member": is_member,
            "sold": pa.array(sold.as_unit("us"), mask=rng.random(row_count) < 0.03),
            "y": targets[task],
        }
    )


@cache
def fit_mixed_model(features, task):
    family = "poisson" if task == "counts" else None
    return foldwise.fit(make_mixed_table(np.random.default_rng(0), task=task), "y", features=features, family=family)


def make_learned_model(method):
    """A regression on columns `a` and `b`, whose only component has four features that `method` computes."""
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    model = foldwise.fit({"a": a, "b": b, "y": a + b}, "y", features="linear")
    document = json.loads(model.__getstate__())
    inputs = [{"number": {"variable": index, "centre": 0.1, "scale": 2.0, "within": [-3, 3]}} for index in range(2)]
    component = {"learned": {"inputs": inputs, "method": method, "coefficients": [1.0, -2.0, 0.5, 3.0]}}
    document["model"]["predictor"]["raw_prediction"]["components"] = [component]
    model.__setstate__(json.dumps(document))
    return model


def replace_cells(table, name, cells):
    """Replaces the first cells of a column."""
    column = pa.array(cells + table[name].to_pylist()[len(cells) :], table[name].type)
    return table.set_column(table.column_names.index(name), name, column)


def make_new_rows(rng, row_count=120):
    """Rows for a model of `make_mixed_table`, with every kind of cell that training did not have."""
    table = make_mixed_table(rng, row_count).drop_columns("y")
    table = replace_cells(table, "a", [50.0, -1e6, np.nan, np.inf, -0.0])
    table = replace_cells(table, 'unit "price" `x`', [None, 1e6, 0.5, -40.0])
    table = replace_cells(table, "plan", ["unseen", None, " PLUS ", "", "N/A", "null", "ÜNÏ ΟΔΟΣ", "ünï οδος"])
    table = replace_cells(table, "store_id", [5, None, 1001])
    table = replace_cells(table, "is_member", [None])
    return replace_cells(
        table, "sold", [pd.Timestamp(text) for text in ["1969-12-31 23:30", "2024-02-29", "2100-03-01"]]
    )


def make_category_table(rng, row_count=3000):
    """Text and integer categories with more levels than a classifier's additive terms keep, and a joint effect."""
    user, item = rng.integers(800, size=(2, row_count))
    region, channel, tier = rng.integers(5, size=(3, row_count))
    signal = np.sin(user) + np.sin(item) + 2 * np.sin((25 * region + 5 * channel + tier) ** 2)
    return pa.table(
        {
            "user": pa.array([f"U{index}" for index in user], mask=rng.random(row_count) < 0.02),
            "zip_code": pa.array(item * 3 + 10**4, mask=rng.random(row_count) < 0.02),
            "region": [f"r{index}" for index in region],
            "channel": [f"c{index}" for index in channel],
            "tier": [f"t{index}" for index in tier],
            "y": signal > 0.5 * rng.normal(size=row_count),
        }
    )


def read_predictor(model):
    """The predictive part of the model's file."""
    return json.loads(model.__getstate__())["model"]["predictor"]


def list_component_kinds(model):
    return {kind for component in read_predictor(model)["raw_prediction"]["components"] for kind in component}


def compute_raw_predictions(model, predictions):
    """The link of a pandas frame from `predict`. For several classes it is the predicted class's centered log ratio."""
    link = read_predictor(model)["objective"]["link"]
    if link in ("identity", "log"):
        return predictions.prediction.to_numpy() if link == "identity" else np.log(predictions.prediction.to_numpy())
    logs = np.log(predictions.filter(regex="^p_"))
    if link == "logit":
        return (logs.iloc[:, 1] - logs.iloc[:, 0]).to_numpy()
    predicted = [logs.at[row, f"p_{label}"] for row, label in predictions.prediction.items()]
    return np.array(predicted) - logs.mean(axis=1).to_numpy()


def assert_same_row(actual, expected):
    assert list(map(type, actual.values())) == list(map(type, expected.values()))
    assert actual == {
        name: pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value
        for name, value in expected.items()
    }


def assert_contributions_sum(model, table):
    predictions = model.predict(table, explain=True).to_pandas()
    totals = predictions.base_value + predictions.filter(like="contribution_").sum(axis=1, skipna=False)
    np.testing.assert_allclose(totals, compute_raw_predictions(model, predictions), rtol=1e-9, atol=1e-9)
    return predictions
