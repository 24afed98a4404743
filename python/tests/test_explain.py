"""`predict(explain=True)` sums to the raw prediction, and agrees with closed forms and enumerated Shapley values."""

import itertools
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deployment_tables import (
    MIXED_MODELS,
    assert_contributions_sum,
    fit_mixed_model,
    list_component_kinds,
    make_learned_model,
    make_new_rows,
    read_predictor,
)

import foldwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(("features", "task"), [model[:2] for model in MIXED_MODELS])
def test_each_component_sums_from_one_base_value_per_class(features, task):
    rows = make_new_rows(np.random.default_rng(1))
    # A model with no bounds saturates on the first rows, so its raw prediction cannot be recovered there.
    has_bounds = features not in ("linear", "poly:3")
    predictions = assert_contributions_sum(fit_mixed_model(features, task), rows.slice(0 if has_bounds else 4))
    assert list(predictions.filter(like="contribution_")) == [f"contribution_{name}" for name in rows.column_names]
    groups = predictions.prediction if task == "multiclass" else np.zeros(len(predictions))
    assert predictions.base_value.groupby(groups).std().max() < 1e-9


def test_a_linear_contribution_is_the_coefficient_times_the_deviation_from_the_mean():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(5, 2, size=(400, 2)), columns=["a", "b"]).assign(level=["x", "y", "y", "y"] * 100)
    table["y"] = 3 * table.a - table.b + 8 * (table.level == "x")
    explained = foldwise.fit(table, "y", features="linear", penalty="none").predict(table, explain=True)
    np.testing.assert_allclose(explained.contribution_a, 3 * (table.a - table.a.mean()), atol=0.3)
    assert np.ptp(explained.contribution_a - 3 * table.a) < 1e-6
    np.testing.assert_allclose(explained.contribution_level, np.where(table.level == "x", 6, -2), atol=0.1)
    assert explained.base_value[0] == pytest.approx(table.y.mean(), abs=0.4)


def enumerate_shapley_values(predict, rows, background):
    """Interventional Shapley values, from every subset of the columns."""
    names = list(rows.columns)

    def compute_value(subset):
        mixed = pd.concat([background.assign(**row[list(subset)]) for _, row in rows.iterrows()], ignore_index=True)
        return predict(mixed).reshape(len(rows), -1).mean(axis=1)

    subsets = [frozenset(subset) for size in range(len(names) + 1) for subset in itertools.combinations(names, size)]
    values = {subset: compute_value(subset) for subset in subsets}
    weights = {subset: 1 / (len(names) * max(1, math.comb(len(names) - 1, len(subset)))) for subset in subsets}
    return np.column_stack(
        [
            sum(weights[key] * (values[key | {name}] - values[key]) for key in subsets if name not in key)
            for name in names
        ]
    )


@pytest.mark.parametrize(
    ("features", "max_error"), [("poly:3", 0.15), ("pairs", 0.15), ("kernel", 0.15), ("trees", 0.15), ("network", 0.4)]
)
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_contributions_are_near_the_enumerated_shapley_values(features, max_error, task):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, size=(1000, 4)), columns=["a", "b", "c", "noise"])
    signal = 2 * table.a + table.a * table.b + np.sin(2 * table.c) + table.a * table.b * table.c
    signal += 0.3 * rng.normal(size=len(table))
    target = signal if task == "regression" else pd.cut(signal, [-9, -1, 1, 9], labels=["low", "mid", "high"])
    model = foldwise.fit(table.assign(y=target), "y", features=features)
    explained = model.predict(table, explain=True)
    rows = table.head(12) if task == "regression" else table[explained.prediction == "high"].head(12)

    def predict_raw(mixed):
        if task == "regression":
            return model.predict(mixed).prediction.to_numpy()
        logs = np.log(model.predict(mixed).filter(regex="^p_"))
        return (logs.p_high - logs.mean(axis=1)).to_numpy()

    expected = enumerate_shapley_values(predict_raw, rows, table.tail(400))
    actual = explained.filter(like="contribution_").loc[rows.index].to_numpy()
    assert np.linalg.norm(actual - expected) < max_error * np.linalg.norm(expected)


def test_learned_features_of_two_columns_get_their_exact_shapley_values():
    model = make_learned_model({"dictionary": {"atoms": [1.0, 0.5, -0.3, 2.0], "threshold": 0.2}})
    rows = pd.DataFrame({"a": [0.4, -2.0, 9.0], "b": [1.0, 0.3, -1.0]})
    background = pd.DataFrame({"a": [np.nan], "b": [np.nan]})
    expected = enumerate_shapley_values(lambda mixed: model.predict(mixed).prediction.to_numpy(), rows, background)
    np.testing.assert_allclose(model.predict(rows, explain=True).filter(like="contribution_"), expected, atol=1e-12)


def test_clipping_is_taken_from_the_contributions_that_caused_it():
    x = np.random.default_rng(0).uniform(size=(4, 300))
    table = pa.table({f"x{index}": values for index, values in enumerate(x)} | {"y": np.exp(3 * x.sum(axis=0))})
    model = foldwise.fit(table, "y", features="additive", family="gamma")
    rows = pa.table({"x0": [0.5, 1e3], "x1": [0.5, 1e3], "x2": [0.5, 1e3], "x3": [0.4, 0.4]})
    ordinary, clipped = assert_contributions_sum(model, rows).to_dict("records")
    assert clipped["prediction"] == read_predictor(model)["max_prediction"]
    assert clipped["base_value"] == ordinary["base_value"]
    assert clipped["contribution_x3"] == pytest.approx(ordinary["contribution_x3"])
    assert clipped["contribution_x0"] == pytest.approx(clipped["contribution_x1"], rel=0.05)


def test_an_exposure_contributes_its_logarithm():
    rng = np.random.default_rng(0)
    x, years = rng.uniform(0.1, 2, size=(2, 300))
    table = pa.table({"x": x, "years": years, "y": rng.poisson(years * np.exp(x))})
    explained = assert_contributions_sum(foldwise.fit(table, "y", exposure="years", features="linear"), table)
    np.testing.assert_allclose(explained.contribution_years, np.log(years), atol=1e-12)


def test_a_text_contributes_through_its_column():
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "bad", "fine", "item", "late", "very", "box", "sent"], size=(400, 7))
    table = pa.table({"review": list(map(" ".join, words)), "x": rng.normal(size=400), "y": (words == "good").sum(1)})
    model = foldwise.fit(table, "y", text="review", task="regression")
    assert "text" in list_component_kinds(model)
    explained = assert_contributions_sum(model, table)
    assert np.corrcoef(explained.contribution_review, table["y"])[0, 1] > 0.9


def test_a_model_without_explanations_is_refused():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="`--explain` needs a model from"):
        foldwise.cluster(table, k=2).predict(table, explain=True)
