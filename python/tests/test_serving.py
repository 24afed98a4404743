"""A dict of single values gives what the same row of a table gives."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import pytest
from deployment_tables import MIXED_MODELS, assert_same_row, fit_mixed_model, make_category_table, make_new_rows

import foldwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_rows_equal_table(model, table, **options):
    for row, expected in zip(table.to_pylist(), model.predict(table, **options).to_pylist(), strict=True):
        assert_same_row(model.predict(row, **options), expected)


@pytest.mark.parametrize(("features", "task"), [model[:2] for model in MIXED_MODELS])
def test_each_component_gives_a_row_what_it_gives_a_table(features, task):
    model, rows = fit_mixed_model(features, task), make_new_rows(np.random.default_rng(1), 30)
    assert_rows_equal_table(model, rows)
    assert_rows_equal_table(model, rows.slice(4, 3), explain=True, interval=0.8 if task == "regression" else None)


def test_large_categories_and_other_kinds_of_model_take_rows():
    table = make_category_table(np.random.default_rng(0))
    assert_rows_equal_table(foldwise.fit(table, "y", features="trees", split="random"), table.slice(0, 60))
    rows = make_new_rows(np.random.default_rng(1), 200).slice(10)
    assert_rows_equal_table(foldwise.cluster(rows, k=3), rows.slice(0, 20))


@pytest.mark.parametrize(
    ("name", "value", "plain"),
    [
        ("a", "0.25", 0.25),
        ("a", np.float32(0.25), 0.25),
        ("a", decimal.Decimal("0.25"), 0.25),
        ("a", np.int32(1), 1.0),
        ("a", "NA", None),
        ("a", pd.NA, None),
        ("noise", -999, None),
        ("plan", float("nan"), None),
        ("store_id", "1007", 1007),
        ("is_member", np.True_, True),
        ("is_member", 1, True),
        ("sold", "2022-03-05T00:00:00", datetime.date(2022, 3, 5)),
        ("sold", "5 Mar 2022", datetime.date(2022, 3, 5)),
        ("sold", np.datetime64("2022-03-05T14:00:00"), pd.Timestamp("2022-03-05 14:00")),
        ("sold", pd.NaT, None),
    ],
)
def test_equivalent_values_give_the_same_prediction(name, value, plain):
    model = fit_mixed_model("linear", "multiclass")
    row = make_new_rows(np.random.default_rng(1)).to_pylist()[20] | {"is_member": False}
    assert_same_row(model.predict(row | {name: value}), model.predict(row | {name: plain}))
    assert model.predict(row | {name: value}) != model.predict(row)


def test_a_bad_row_is_named_and_an_unseen_level_warns():
    model = pickle.loads(pickle.dumps(fit_mixed_model("linear", "multiclass")))
    row = make_new_rows(np.random.default_rng(1)).to_pylist()[20] | {"is_member": False}
    with pytest.raises(ValueError, match=r'column "a".*needs numbers'):
        model.predict(row | {"a": "cheap"})
    with pytest.raises(ValueError, match='there is no column "plan"'):
        model.predict({name: value for name, value in row.items() if name != "plan"})
    with pytest.warns(UserWarning, match='"plan" has a level that the model has not seen') as caught:
        model.predict(row | {"plan": "gold"})
    assert caught[0].filename == __file__
    assert_same_row(model.predict(row | {"id": 7}, keep="id"), {"id": 7} | model.predict(row))


def test_an_invalid_exposure_is_refused():
    years = np.linspace(0.5, 2, 100)
    table = {"x": np.sin(years * 99), "years": years, "y": np.round(5 * years)}
    model = foldwise.fit(table, "y", exposure="years", features="linear")
    one, two = (model.predict({"x": 0, "years": years})["prediction"] for years in (1, 2))
    assert two == pytest.approx(2 * one)
    with pytest.raises(ValueError, match='column "years" is "0"'):
        model.predict({"x": 0, "years": 0})


def test_predict_proba_has_a_column_per_class():
    model, rows = fit_mixed_model("linear", "multiclass"), make_new_rows(np.random.default_rng(1)).to_pandas()
    expected = model.predict(rows)[[f"p_{name}" for name in model.summary["classes"]]].to_numpy()
    np.testing.assert_array_equal(model.predict_proba(rows), expected)
    np.testing.assert_allclose(model.predict_proba(rows.iloc[20].to_dict()), expected[20])
    with pytest.raises(ValueError, match="needs a classification model"):
        fit_mixed_model("trees", "regression").predict_proba(rows)
