"""AutoRegressor and AutoClassifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise


@parametrize_with_checks([foldwise.AutoRegressor(), foldwise.AutoClassifier()])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


def curved(rows=600):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"target": random.uniform(-3, 3, rows), "site": random.choice(["north", "south"], rows)})
    return X, np.sin(2 * X["target"]) + (X["site"] == "north") + 0.1 * random.normal(size=rows)


def test_the_regressor_is_the_search_of_fit():
    X, y = curved()
    expected = foldwise.fit(X.assign(y=y), target="y").predict(X)["prediction"]
    assert_array_equal(foldwise.AutoRegressor().fit(X, y).predict(X), expected)


def test_a_pipeline_finds_a_curve():
    X, y = curved()
    pipeline = make_pipeline(foldwise.StandardScaler(), foldwise.AutoRegressor())
    assert cross_val_score(pipeline, X.assign(site=X["site"] == "north").astype(float), y, cv=3).min() > 0.95


@pytest.mark.parametrize("labels", [["a", "A", "NA", ""], [10, 2, -1, 7], list(range(12))])
def test_classes_come_back_as_they_were_given(labels):
    codes = np.arange(50 * len(labels)) % len(labels)
    X = np.eye(len(labels))[codes] + 0.05 * np.random.default_rng(0).normal(size=(len(codes), len(labels)))
    y = np.array(labels)[codes]
    model = foldwise.AutoClassifier(features="linear").fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.classes_, sorted(labels))


def test_groups_stay_on_one_side():
    X, y = curved()
    model = foldwise.AutoRegressor().fit(X, y, groups=np.arange(len(y)) // 20)
    assert model.model_.summary["split"]["test"] % 20 == 0
    assert "whole groups" in model.model_.summary["split"]["method"]


def test_feature_importances_are_fractions_of_the_variance():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    model = foldwise.AutoRegressor().fit(X, 2 * X[:, 2] + X[:, 0] + 0.1 * random.normal(size=2000))
    np.testing.assert_allclose(model.feature_importances_, [0.2, 0, 0.8], atol=0.03)


def test_sparse_input_gives_the_dense_result():
    X = sparse.random_array((300, 5), density=0.3, rng=0)
    y = X @ np.arange(5.0)
    dense_predictions = foldwise.AutoRegressor().fit(X.toarray(), y).predict(X.toarray())
    assert_array_equal(foldwise.AutoRegressor().fit(X, y).predict(X), dense_predictions)


def test_balanced_class_weights_remove_the_prior():
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.1
    X = (random.normal(size=4000) + 2 * y)[:, None]
    model = foldwise.AutoClassifier(class_weight="balanced", features="linear").fit(X, y)
    assert model.predict_proba([[1.0]])[0, 1] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("categorical", [[1], ["x1"], [False, True]])
def test_categorical_columns_are_selected_by_index_name_or_mask(categorical):
    X = np.random.default_rng(0).integers(0, 4, (200, 2))
    model = foldwise.AutoRegressor(categorical=categorical).fit(X, X.sum(axis=1))
    assert [column["role"] for column in model.model_.summary["columns"][:2]] == ["numeric", "categorical"]


def test_a_text_column_is_learned_and_pickled():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 600)
    fillers = random.choice(["the", "box", "came", "today", "with", "tape", "and", "paper"], (600, 6))
    X = pd.DataFrame({"review": [" ".join([*row, ["bad", "good"][k]]) for row, k in zip(fillers, y, strict=True)]})
    model = pickle.loads(pickle.dumps(foldwise.AutoClassifier().fit(X, y)))
    assert model.predict(pd.DataFrame({"review": ["good box", "bad box"]})).tolist() == [1, 0]
