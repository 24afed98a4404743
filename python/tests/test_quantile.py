import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import foldwise
from foldwise import QuantileRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def generate_problem(row_count, feature_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, feature_count)) * (rng.random((row_count, feature_count)) < 0.7)
    y = 3 + X[:, :2] @ [2, -1] + np.exp(0.5 * X[:, 0]) * rng.standard_t(2, row_count)
    return X, y, rng.uniform(0.2, 3, row_count) * (rng.random(row_count) < 0.9)


def compute_objective(model, X, y, weights=None):
    residuals = y - model.predict(X)
    losses = residuals * (model.quantile - (residuals < 0))
    return np.average(losses, weights=weights) + model.alpha * np.abs(model.coef_).sum()


def solve_dual_program(model, X, y):
    """The minimum of the unweighted objective with an intercept, by HiGHS."""
    row_count, feature_count = X.shape
    constraints = sparse.block_array(
        [[sparse.csr_array(X).T, sparse.eye(feature_count)], [np.ones((1, row_count)), None]]
    )
    penalty = model.alpha * row_count
    bounds = [(model.quantile - 1, model.quantile)] * row_count + [(-penalty, penalty)] * feature_count
    costs = -np.r_[y, np.zeros(feature_count)]
    return -optimize.linprog(costs, A_eq=constraints, b_eq=np.zeros(feature_count + 1), bounds=bounds).fun / row_count


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.8])
@pytest.mark.parametrize(("shape", "alpha"), [((150, 6), 0), ((150, 6), 0.02), ((30, 90), 0.01), ((40, 900), 0.06)])
def test_weighted_fits_match_scikit_learn(shape, alpha, quantile, fit_intercept):
    X, y, weights = generate_problem(*shape)
    settings = {"quantile": quantile, "alpha": alpha, "fit_intercept": fit_intercept}
    expected = linear_model.QuantileRegressor(**settings).fit(X, y, weights)
    for layout in [np.array, np.asfortranarray, sparse.csc_array]:
        model = QuantileRegressor(**settings).fit(layout(X), y, weights)
        assert_allclose(np.r_[model.intercept_, model.coef_], np.r_[expected.intercept_, expected.coef_], atol=1e-7)
        assert_array_equal(model.coef_ == 0, np.abs(expected.coef_) < 1e-11)
        assert_allclose(model.score(X, y, weights), expected.score(X, y, weights), atol=1e-7)


@pytest.mark.filterwarnings("ignore:Convergence cycle detected")
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_engel_curves_match_statsmodels(quantile):
    table = sm.datasets.engel.load_pandas().data
    expected = sm.QuantReg(table["foodexp"], sm.add_constant(table["income"])).fit(quantile, p_tol=1e-10)
    model = QuantileRegressor(quantile=quantile, alpha=0).fit(table[["income"]], table["foodexp"])
    assert_allclose([model.intercept_, *model.coef_], expected.params, rtol=1e-6)


@pytest.mark.parametrize("kind", ["continuous", "counts", "censored", "rare levels", "heavy-tailed features"])
@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0), (0.97, 1e-3)])
def test_row_reduction_reaches_the_minimum(kind, quantile, alpha):
    X, y, _ = generate_problem(6000, 3)
    rng = np.random.default_rng(1)
    if kind == "counts":
        y = rng.poisson(2, len(y)).astype(float)
    elif kind == "censored":
        y = np.maximum(y - 4, 0)
    elif kind == "rare levels":
        levels = np.eye(len(y), 2)
        X, y = sparse.csr_array(np.c_[X, levels]), y + levels @ [100, -100]
    elif kind == "heavy-tailed features":
        X = X / rng.normal(size=X.shape)
    model = QuantileRegressor(quantile=quantile, alpha=alpha).fit(X, y)
    assert_allclose(compute_objective(model, X, y), solve_dual_program(model, X, y), rtol=1e-9)


def test_units_and_outliers_do_not_change_the_fit():
    X, y, _ = generate_problem(301, 3)
    expected = QuantileRegressor(alpha=0).fit(X, y)
    scales = np.array([1e-6, 1, 1e7])
    model = QuantileRegressor(alpha=0).fit(X * scales + [0, 1e5, 1.7e9], 1e-9 * y)
    assert_allclose(1e9 * model.coef_ * scales, expected.coef_, rtol=1e-7)
    with_outliers = np.where(y > expected.predict(X) + 3, 1e15, y)
    assert_allclose(QuantileRegressor(alpha=0).fit(X, with_outliers).coef_, expected.coef_, rtol=1e-9)


def test_raw_powers_fit_as_well_as_an_orthogonal_basis():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400)
    y = np.sin(5 * x) + 0.1 * rng.normal(size=400)
    bases = [(x[:, None] + 10) ** np.arange(1, 7), np.polynomial.legendre.legvander(x, 6)[:, 1:]]
    actual, expected = (compute_objective(QuantileRegressor(alpha=0).fit(X, y), X, y) for X in bases)
    assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_redundant_features_get_the_minimum_norm_without_a_penalty(layout):
    X, y, _ = generate_problem(201, 2)
    first, second = QuantileRegressor(alpha=0).fit(X, y).coef_
    model = QuantileRegressor(alpha=0).fit(layout(np.c_[X, 3 * X[:, 0], np.full(201, 0.1)]), y)
    assert_allclose(model.coef_, [0.1 * first, second, 0.3 * first, 0], atol=1e-8)


def test_wide_input_without_a_penalty_is_interpolated():
    X, y, _ = generate_problem(20, 100)
    assert_allclose(QuantileRegressor(alpha=0).fit(X, y).predict(X), y, atol=1e-9)


def test_a_strong_penalty_gives_the_sample_quantile():
    X, y, _ = generate_problem(101, 4)
    model = QuantileRegressor(quantile=0.25).fit(X, y)
    assert (model.intercept_, model.n_iter_, model.coef_.any()) == (np.sort(y)[25], 0, False)


def test_the_thread_count_changes_no_bit():
    problems = [generate_problem(60_000, 6), generate_problem(60, 2000)]
    fits = []
    for thread_count in (1, 3, None):
        foldwise.set_threads(thread_count)
        fits.append([QuantileRegressor(alpha=0.01).fit(*problem).coef_.tobytes() for problem in problems])
    assert fits[0] == fits[1] == fits[2]


def test_the_iteration_limit_warns():
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 iterations"):
        QuantileRegressor(alpha=0, solver_options={"maxiter": 2, "presolve": False}).fit(*generate_problem(100, 3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantile": 1}, "quantile must be above 0 and below 1"),
        ({"quantile": "median"}, "quantile must be above 0 and below 1"),
        ({"alpha": -1}, "alpha must be"),
        ({"solver": "lbfgs"}, "solver must be"),
        ({"solver_options": {"time_limit": 1}}, "solver_options must be .* not 'time_limit'"),
    ],
)
def test_an_invalid_parameter_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        QuantileRegressor(**settings).fit(*generate_problem(20, 2))


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_invalid_data_is_named(layout):
    X, y, weights = generate_problem(20, 3)
    with pytest.raises(ValueError, match="sample_weight is zero"):
        QuantileRegressor().fit(layout(X), y, 0 * weights)
    with pytest.raises(ValueError, match="too large"):
        QuantileRegressor().fit(layout(1e200 * X), y)
    X[5, 2] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 5, column 2"):
        QuantileRegressor().fit(layout(X), y)


@pytest.mark.parametrize("seed", range(8))
def test_singular_sparse_input_is_interpolated(seed):
    rng = np.random.default_rng(seed)
    X, y = sparse.csr_array(rng.normal(size=(30, 35))), rng.normal(size=30)
    model = QuantileRegressor(quantile=0.1, alpha=0, fit_intercept=False).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-8)
