from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit

from foldwise import LinearRegression, Ridge, RidgeCV

SHAPES = [(300, 7), (30, 32), (25, 90)]
LAYOUTS = [np.array, np.asfortranarray, sparse.csr_array]


def problem(rows, width, targets=2):
    rng = np.random.default_rng(rows)
    X = rng.normal(1, 2, (rows, width)) * (rng.random((rows, width)) < 0.7)
    return X, X @ rng.normal(size=(width, targets)) + rng.normal(3, 1, (rows, targets)), rng.uniform(0.5, 3, rows)


def exact_ridge(X, y, alpha):
    """The coefficients and then the intercept, by elimination on fractions."""
    table = np.vectorize(Fraction)(np.c_[X, np.ones(len(X)), y])
    system = table[:, :-1].T @ table
    system[range(X.shape[1]), range(X.shape[1])] += Fraction(alpha)
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_and_ridge_agree_with_scikit_learn(shape, layout, intercept):
    X, y, weights = problem(*shape)
    for name, ours, settings in [("Ridge", Ridge, {"alpha": [0.3, 20]}), ("LinearRegression", LinearRegression, {})]:
        expected = getattr(linear_model, name)(fit_intercept=intercept, **settings).fit(X, y, weights)
        model = ours(fit_intercept=intercept, **settings).fit(layout(X), y, weights)
        assert_allclose(model.coef_, expected.coef_, atol=1e-8)
        assert_allclose(model.predict(layout(X + 1)), expected.predict(X + 1), atol=1e-7)
    assert model.rank_ == expected.rank_
    assert_allclose(model.singular_, expected.singular_, atol=1e-8)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_raw_powers_and_timestamps_keep_their_digits(layout, alpha):
    rng = np.random.default_rng(0)
    x = rng.uniform(3, 9, 60)
    X = np.c_[np.vander(x, 10)[:, :-1], 1.7e12 + rng.integers(0, 10**4, 60), 1e-9 * rng.normal(size=60)]
    y = np.sin(x) + rng.normal(size=60)
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(layout(X), y)
    assert_allclose(np.r_[model.coef_, model.intercept_], exact_ridge(X, y, alpha), rtol=1e-11)


def test_wide_ridge_beside_a_timestamp():
    X, y, _ = problem(6, 30, 1)
    X[:, 4] = 1.7e12 + 1e10 * np.sqrt(np.arange(6))
    assert_allclose(Ridge(0.5).fit(X, y).coef_, exact_ridge(X, y, 0.5)[:-1], rtol=1e-8)


def test_a_tiny_column_does_not_spoil_the_least_norm():
    X, y, _ = problem(12, 20, 1)
    X[:, 3] *= 1e-15
    assert_allclose(LinearRegression().fit(X, y).coef_[0], exact_ridge(X, y, 1e-60)[:-1], atol=1e-10)


def test_a_sum_rounded_to_single_precision_is_redundant():
    X, y, _ = problem(5000, 2, 1)
    first, second = LinearRegression().fit(X, y[:, 0]).coef_
    model = LinearRegression().fit(np.c_[X, X.sum(axis=1)].astype(np.float32), y[:, 0])
    shared = (first + second) / 3
    assert_allclose(model.coef_, [first - shared, second - shared, shared], atol=1e-6)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(2.0)])
def test_thousands_of_sparse_columns_reach_the_optimum(model):
    rng = np.random.default_rng(1)
    X = sparse.csr_array((rng.random(90_000), (rng.integers(0, 5000, 90_000), rng.integers(0, 12_000, 90_000))))
    y = rng.normal(4, 1, (5000, 2))
    residuals = y - model.fit(X, y).predict(X)
    assert_allclose(X.T @ residuals, getattr(model, "alpha", 0) * model.coef_.T, atol=1e-7)
    assert_allclose(residuals.mean(axis=0), 0, atol=1e-10)


@pytest.mark.parametrize("shape", [(300, 7), (150, 120)])
def test_positive_coefficients(shape):
    X, y, weights = problem(*shape)
    expected = linear_model.LinearRegression(positive=True).fit(X, y, weights)
    assert_allclose(LinearRegression(positive=True).fit(X, y, weights).coef_, expected.coef_, atol=1e-8)
    model = Ridge(5, positive=True).fit(X, y[:, 0], weights)
    slopes = X.T @ (weights * (y[:, 0] - model.predict(X))) - 5 * model.coef_
    assert model.coef_.min() == 0
    assert_allclose(np.where(model.coef_ > 0, slopes, slopes.clip(0)), 0, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False, "store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 3},
        {"cv": TimeSeriesSplit(3), "scoring": "neg_mean_squared_error"},
        {"cv": ShuffleSplit(7, test_size=0.3, random_state=0)},
    ],
)
def test_ridge_cv_agrees_with_scikit_learn(shape, layout, settings):
    X, y, weights = problem(*shape)
    alphas = [1e-3, 1, 30, 1000]
    expected = linear_model.RidgeCV(alphas, **settings).fit(X, y, weights)
    model = RidgeCV(alphas, **settings).fit(layout(X), y, weights)
    for name in ["alpha_", "best_score_", "coef_", "intercept_"] + ["cv_results_"] * model.store_cv_results:
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-6, atol=1e-8, err_msg=name)


def test_leave_one_out_where_the_fit_passes_through_every_row():
    X, y, _ = problem(20, 200, 1)
    errors = [y[out] - Ridge(1e-12).fit(X[~out], y[~out]).predict(X[out]) for out in np.eye(20, dtype=bool)]
    assert_allclose(RidgeCV([1e-12]).fit(X, y).best_score_, -np.mean(np.square(errors)), rtol=1e-8)


@pytest.mark.parametrize("size", [1e-2, 1e-4, 1e-6, 0])
def test_a_column_that_is_large_only_on_held_out_rows(size):
    X, y, _ = problem(25, 25)
    X[9:, 3] *= size
    X[:9, 3] += 5
    expected = linear_model.Ridge().fit(X[9:], y[9:]).score(X[:9], y[:9])
    assert_allclose(RidgeCV([1], cv=[(np.arange(9, 25), np.arange(9))]).fit(X, y).best_score_, expected)


def test_a_constant_sparse_column_gets_no_coefficient():
    X, y, _ = problem(20_000, 3, 1)
    X[:, 1] = 0.1
    assert LinearRegression().fit(sparse.csr_array(X), y).coef_[0, 1] == 0


def test_groups_and_repeated_rows_in_splits():
    X, y, _ = problem(60, 4)
    groups = np.arange(60) % 7
    splits = list(GroupKFold(3).split(X, groups=groups))
    assert RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=groups).best_score_ == RidgeCV(cv=splits).fit(X, y).best_score_
    splits.insert(1, (np.arange(50) // 2, np.arange(20, 60)))
    assert_allclose(RidgeCV(cv=splits).fit(X, y).best_score_, linear_model.RidgeCV(cv=splits).fit(X, y).best_score_)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("count", [3, 20])
def test_wide_rows_are_left_out_as_refitting_would(intercept, count):
    rng = np.random.default_rng(count)
    x, y, weights = 5 + rng.standard_normal((14, 60)), rng.standard_normal((14, 2)), rng.uniform(0.5, 2, 14)
    x[1], alphas = x[0], np.logspace(-3, 2, count)
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(x, y, weights)
    for row, index in np.ndindex(14, count):
        others = np.arange(14) != row
        refit = linear_model.Ridge(alphas[index], fit_intercept=intercept, solver="svd")
        errors = y[row] - refit.fit(x[others], y[others], weights[others]).predict(x[[row]])[0]
        assert_allclose(model.cv_results_[row, :, index], weights[row] * errors**2, rtol=1e-6)
    summed = RidgeCV(alphas, fit_intercept=intercept).fit(x, y, weights)
    assert (summed.alpha_, summed.best_score_) == pytest.approx((model.alpha_, model.best_score_))
