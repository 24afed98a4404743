"""The boosting classes against scikit-learn's, and on extreme or invalid input."""

import multiprocessing
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise

Regressor = foldwise.HistGradientBoostingRegressor
Classifier = foldwise.HistGradientBoostingClassifier


@parametrize_with_checks(
    [
        Regressor(),
        Regressor(loss="absolute_error", min_samples_leaf=3),
        Classifier(),
        Classifier(multi_strategy="multi_output_tree", min_samples_leaf=3),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_sample_weight_equivalence_on_dense_data": "min_samples_leaf counts rows, not weights"}
        if estimator.min_samples_leaf == 3
        else {}
    ),
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def make_table(row_count=600, class_count=0, seed=0):
    """Column 1 has missing values, and column 3 has eight levels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 5))
    X[:, 3] = rng.integers(8, size=row_count)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + np.cos(2 * X[:, 3]) + rng.normal(0, 0.5, row_count)
    X[rng.random(row_count) < 0.15, 1] = np.nan
    if class_count:
        return X, np.digitize(y, np.quantile(y, np.linspace(0, 1, class_count + 1)[1:-1]))
    return X, np.exp(y / 2)


def fit_both(name, X, y, fit_arguments=None, **parameters):
    parameters = {"max_iter": 8, "max_leaf_nodes": 9, "random_state": 0} | parameters
    return [getattr(library, name)(**parameters).fit(X, y, **fit_arguments or {}) for library in (foldwise, ensemble)]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "poisson"},
        {"loss": "gamma", "l2_regularization": 3.0},
        {"max_bins": 17, "learning_rate": 0.7},
        {"max_leaf_nodes": None, "max_depth": 4, "min_samples_leaf": 33},
        {"categorical_features": [3]},
        {"monotonic_cst": [1, -1, 0, 0, 0]},
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise"},
    ],
)
def test_regression_matches_scikit_learn(parameters, is_weighted):
    X, y = make_table()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) if is_weighted else None
    actual, expected = fit_both("HistGradientBoostingRegressor", X, y, {"sample_weight": weights}, **parameters)
    assert_allclose(list(actual.staged_predict(X)), list(expected.staged_predict(X)), rtol=1e-6)
    assert_array_equal(actual.is_categorical_, expected.is_categorical_)


def test_unseen_rows_match_scikit_learn():
    # Few bins leave none empty, so no two thresholds tie.
    (X, y), (new_X, _) = make_table(2000), make_table(seed=1)
    new_X[::7, 0] = np.nan
    new_X[::5, 3] = 99
    actual, expected = fit_both("HistGradientBoostingRegressor", X, y, max_bins=8, categorical_features=[3])
    assert_allclose(actual.predict(new_X), expected.predict(new_X), rtol=1e-6)


@pytest.mark.parametrize("class_count", [2, 4])
def test_classification_matches_scikit_learn(class_count):
    # Equal weights would tie many splits of the first trees, whose gradients have two values.
    X, y = make_table(class_count=class_count)
    weights = {"sample_weight": np.random.default_rng(1).uniform(0.5, 2, len(y))}
    labels = np.array(list("dcba"))[y]
    actual, expected = fit_both("HistGradientBoostingClassifier", X, labels, weights, class_weight="balanced")
    assert actual.n_trees_per_iteration_ == expected.n_trees_per_iteration_
    assert_array_equal(list(actual.staged_predict(X)), list(expected.staged_predict(X)))
    for method in ("predict_proba", "decision_function"):
        assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), atol=1e-6)
        assert_array_equal(list(getattr(actual, f"staged_{method}")(X))[-1], getattr(actual, method)(X))


def test_absolute_error_matches_scikit_learn():
    X, y = make_table(601)
    weights = {"sample_weight": np.random.default_rng(1).uniform(0.5, 2, len(y))}
    stopping = {"early_stopping": True, "validation_fraction": None, "max_iter": 3}
    actual, expected = fit_both("HistGradientBoostingRegressor", X, y, weights, loss="absolute_error", **stopping)
    assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-6)
    assert_allclose(actual.train_score_, expected.train_score_, rtol=1e-6)


def test_quantile_loss_covers_its_quantile():
    (X, y), (new_X, new_y) = make_table(8000), make_table(8000, seed=1)
    model = Regressor("quantile", quantile=0.9, min_samples_leaf=100, max_leaf_nodes=8).fit(X, y)
    assert np.mean(new_y <= model.predict(new_X)) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    "scoring", ["loss", None, "neg_mean_absolute_error", lambda model, X, y: model.score(X + 0, y)]
)
@pytest.mark.parametrize("validation", ["fraction", "given", "none"])
def test_early_stopping_matches_scikit_learn(scoring, validation):
    (X, y), (X_val, y_val) = make_table(3000), make_table(seed=1)
    X, X_val = X[:, [0, 2, 3]], X_val[:, [0, 2, 3]]
    actual, expected = (
        library.HistGradientBoostingRegressor(
            max_leaf_nodes=4,
            max_bins=8,
            learning_rate=0.5,
            early_stopping=True,
            scoring="r2" if library is ensemble and callable(scoring) else scoring,
            validation_fraction=None if validation == "none" else 0.2,
            n_iter_no_change=3,
            tol=1e-3,
            random_state=5,
        ).fit(X, y, **{"X_val": X_val, "y_val": y_val} if validation == "given" else {})
        for library in (foldwise, ensemble)
    )
    assert 3 < actual.n_iter_ == expected.n_iter_ < 100
    assert_allclose(actual.train_score_, expected.train_score_, atol=1e-6)
    assert_allclose(actual.validation_score_, expected.validation_score_, atol=1e-6)


@pytest.mark.parametrize("scoring", ["loss", "accuracy"])
def test_automatic_early_stopping_allows_a_class_of_one_row(scoring):
    X, y = make_table(12_000, class_count=2)
    y[0] = 7
    model = Classifier(max_iter=3, scoring=scoring).fit(X, y)
    assert model.do_early_stopping_ and model.classes_.tolist() == [0, 1, 7]
    assert len(model.validation_score_) == 4 and model.validation_score_[-1] > model.validation_score_[0]


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
def test_warm_start_matches_one_fit(scoring):
    X, y = make_table(class_count=3)
    parameters = {"subsample": 0.7, "max_features": 0.5, "early_stopping": True, "scoring": scoring, "random_state": 0}
    expected = Classifier(max_iter=9, **parameters).fit(X, y)
    model = Classifier(max_iter=4, warm_start=True, **parameters).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(max_iter=9).fit(X, y).fit(X, y)
    assert model.n_iter_ == 9
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(model.validation_score_, expected.validation_score_)
    with pytest.raises(ValueError, match="max_iter=2 must be at least n_iter_=9"):
        model.set_params(max_iter=2).fit(X, y)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_log_exposure_offset_equals_a_weighted_rate(loss):
    X, y = make_table()
    exposure = np.random.default_rng(1).uniform(0.1, 10, len(y))
    weights = exposure if loss == "poisson" else np.sqrt(exposure)
    # Weights move the quantiles, so each value needs its own bin.
    X = X.round(1)
    counts = Regressor(loss, max_iter=10, max_leaf_nodes=6).fit(X, y, offset=np.log(exposure))
    rates = Regressor(loss, max_iter=10, max_leaf_nodes=6).fit(X, y / exposure, weights)
    assert_allclose(counts.predict(X, offset=np.log(exposure)), exposure * rates.predict(X), rtol=1e-6)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_categorical_columns_of_any_frame(convert):
    colors = ["red", "green", None, "blue"] * 30
    frame = pd.DataFrame({"size": np.arange(120.0), "color": pd.Categorical(colors)})
    y = [{"red": 1, "green": 5, None: 3, "blue": 1}[color] for color in colors]
    model = pickle.loads(pickle.dumps(Regressor(learning_rate=1).fit(convert(frame), y)))
    assert model.is_categorical_.tolist() == [False, True] and model.feature_names_in_.tolist() == ["size", "color"]
    new_frame = pd.DataFrame({"size": 0.0, "color": pd.Categorical(["green", "unseen", None, "blue"])})
    assert_allclose(model.predict(convert(new_frame)), [5, 3, 3, 1])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(convert(new_frame[["color", "size"]]))


def test_categorical_features_by_name_index_or_mask():
    rows = [["a", 0.5], ["b", 0.5], ["c", 0.5]] * 30
    frame = pd.DataFrame(rows, columns=["letter", "number"])
    for X, selection in [(frame, ["letter"]), (rows, [0]), (np.array(rows, object), [True, False])]:
        model = Regressor(categorical_features=selection, learning_rate=1).fit(X, [1, 2, 1] * 30)
        assert_allclose(model.predict(X[:3]), [1, 2, 1])


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_contributions_sum_to_the_raw_prediction(strategy):
    X, y = make_table(class_count=7)
    X[:, 4] = 0
    model = Classifier(max_iter=10, multi_strategy=strategy, categorical_features=[3]).fit(X, y)
    contributions, raw_predictions = model.predict_contributions(X), model.decision_function(X)
    assert_allclose(contributions.sum(axis=2), raw_predictions, atol=1e-12)
    assert_allclose(contributions[0, :, -1], raw_predictions.mean(axis=0), atol=1e-12)
    assert not contributions[:, :, 4].any()


def test_huge_shifts_and_infinite_features():
    X, y = make_table()
    X = X.round(2)
    expected = Regressor(max_iter=5).fit(X, y).predict(X)
    X[X[:, 0].argmax(), 0] = np.inf
    X[:, 2] += 1e12
    assert_allclose(Regressor(max_iter=5).fit(X, y + 1e9).predict(X) - 1e9, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"loss": "huber"}, {}, "loss must be one of"),
        ({"loss": "quantile"}, {}, "quantile must be"),
        ({"loss": "quantile", "quantile": 1}, {}, "quantile must be"),
        ({"loss": "tweedie", "power": 0.5}, {}, "power must be"),
        ({"loss": "gamma"}, {"y": np.zeros(600)}, "y holds 0"),
        ({"learning_rate": 0}, {}, "learning_rate must be"),
        ({"learning_rate": 1e200}, {}, "lower learning_rate"),
        ({"max_leaf_nodes": 1}, {}, "max_leaf_nodes must be"),
        ({"max_bins": 256}, {}, "max_bins must be"),
        ({"subsample": 1.5}, {}, "subsample must be"),
        ({"validation_fraction": 1.0}, {}, "validation_fraction must be"),
        ({"early_stopping": True, "validation_fraction": 600}, {}, "validation_fraction=600"),
        ({"monotonic_cst": [1, 2, 0, 0, 0]}, {}, "monotonic_cst must have"),
        ({"monotonic_cst": {"age": 1}}, {}, "monotonic_cst names"),
        ({"monotonic_cst": [0, 0, 0, 1, 0], "categorical_features": [3]}, {}, "categorical feature 3"),
        ({"interaction_cst": [0, 1]}, {}, "interaction_cst must be"),
        ({"categorical_features": [5]}, {}, "categorical_features must be"),
        ({"categorical_features": [0]}, {}, "at index 0 has 600 levels"),
        ({}, {"y": np.full(600, np.nan)}, "y contains NaN at row 0"),
        ({}, {"sample_weight": np.zeros(600)}, "sample_weight is zero"),
        ({}, {"sample_weight": -np.ones(600)}, "sample_weight is negative"),
        ({}, {"offset": np.zeros(5)}, r"offset has shape \(5,\)"),
        ({}, {"offset": np.full(600, np.inf)}, "offsets contains infinity"),
        ({}, {"X_val": np.zeros((5, 5))}, "X_val and y_val"),
    ],
)
def test_invalid_input_names_its_cause(parameters, arguments, message):
    X, y = make_table()
    model = Regressor(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, **{"y": y} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_classifier_refuses_one_class_and_multiclass_monotonicity():
    X, y = make_table(class_count=3)
    with pytest.raises(ValueError, match="only one class"):
        Classifier().fit(X, np.ones(len(X)))
    with pytest.raises(ValueError, match="not supported for multiclass"):
        Classifier(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y)


def test_ctrl_c_keeps_the_earlier_fit():
    X, y = make_table(5000)
    model = Regressor(max_iter=3, warm_start=True).fit(X, y)
    expected = model.predict(X)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9).fit(X, y)
    assert model.n_iter_ == 3
    assert_array_equal(model.predict(X), expected)


def fit_and_predict():
    X, y = make_table(5000)
    return Regressor(max_iter=5).fit(X, y).predict(X)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_child_fits_the_same_trees():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict).get(60), expected)
