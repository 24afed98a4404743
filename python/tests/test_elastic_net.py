import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import LeaveOneOut

from foldwise import ElasticNet, ElasticNetCV, Lasso, LassoCV

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def problem(rows, width):
    rng = np.random.default_rng(width)
    X = (rng.normal(size=(rows, 1)) + rng.normal(1, 1, (rows, width))) * (rng.random((rows, width)) < 0.8)
    return X, X[:, :5] @ [3, -2, 1, 0.5, -4] + rng.normal(2, 1, rows), rng.integers(0, 4, rows).astype(float)


def assert_optimal(model, X, y, weights, tolerance=1e-7):
    residuals = weights * (y - model.predict(X)) / weights.sum()
    l1 = model.alpha * model.l1_ratio
    slopes = X.T @ residuals - (model.alpha - l1) * model.coef_
    allowed = np.where(model.coef_, l1 * np.sign(model.coef_), slopes.clip(-np.inf if model.positive else -l1, l1))
    assert_allclose(slopes, allowed, atol=tolerance)
    assert abs(residuals.sum()) < tolerance or not model.fit_intercept
    assert model.dual_gap_ < 100 * tolerance


@pytest.mark.parametrize("shape", [(400, 12), (20, 60), (60, 700)])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize(
    "model",
    [Lasso(0.3), Lasso(1e-4), Lasso(0.05, positive=True), ElasticNet(0.1, fit_intercept=False), ElasticNet(l1_ratio=0)],
    ids=str,
)
def test_the_optimality_conditions_hold(shape, layout, model):
    X, y, weights = problem(*shape)
    X[:, -1], X[:, -2] = X[:, 0], 0.7
    assert_optimal(model.fit(layout(X), y, weights), X, y, weights)


def test_thousands_of_sparse_columns_in_use():
    rng = np.random.default_rng(0)
    X = sparse.csr_array((rng.random(80_000), (rng.integers(0, 4000, 80_000), rng.integers(0, 9000, 80_000))))
    y = X @ rng.normal(size=9000) + 5
    model = Lasso(3e-4).fit(X, y)
    assert np.count_nonzero(model.coef_) > 1000
    assert_optimal(model, X, y, np.ones(4000), 1e-8)


@pytest.mark.parametrize("shape", [(200, 12), (40, 120)])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": [0.2, 1], "positive": True}, {"alphas": [0.1, 2, 0.5]}])
def test_cross_validation_agrees_with_scikit_learn(shape, settings):
    X, y, weights = problem(*shape)
    settings = {"alphas": 12, "eps": 0.02, "cv": 3} | settings
    expected = linear_model.ElasticNetCV(tol=1e-12, max_iter=10**5, **settings).fit(X, y, weights)
    model = ElasticNetCV(**settings).fit(X, y, weights)
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-6, atol=1e-7, err_msg=name)


def test_more_splits_than_share_a_pass():
    X, y, _ = problem(70, 6)
    expected = linear_model.LassoCV(alphas=4, cv=LeaveOneOut(), tol=1e-12, max_iter=10**5).fit(X, y)
    assert_allclose(LassoCV(alphas=4, cv=LeaveOneOut()).fit(X, y).mse_path_, expected.mse_path_, atol=1e-6)


@pytest.mark.parametrize("shape", [(100, 8), (30, 200)])
def test_an_offset_changes_no_coefficient(shape):
    X, y, _ = problem(*shape)
    X = X.round(2) * 100
    assert_allclose(Lasso().fit(X + 1.7e12, y).coef_, Lasso().fit(X.round(), y).coef_, atol=1e-9)


def test_a_constant_target_uses_no_column():
    model = LassoCV().fit(problem(30, 200)[0], np.full(30, 0.1))
    assert not model.coef_.any()
    assert model.intercept_ == 0.1


def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        Lasso(1e-3, max_iter=1).fit(*problem(100, 30)[:2])
