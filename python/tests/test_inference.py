import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from foldwise import GammaRegressor, Lasso, LinearRegression, LogisticRegression, PoissonRegressor, Ridge

rng = np.random.default_rng(0)
X = rng.normal([0, 40, 2000], [1, 8, 10], (300, 3))
TREND = (X - [0, 40, 2000]) @ [0.5, -0.05, 0.02]
WEIGHTS = rng.integers(0, 4, 300)
CASES = {
    "gaussian": (LinearRegression(), TREND + rng.normal(size=300), sm.families.Gaussian()),
    "binomial": (LogisticRegression(C=np.inf), TREND + rng.logistic(size=300) > 0, sm.families.Binomial()),
    "poisson": (PoissonRegressor(alpha=0), rng.poisson(np.exp(TREND)), sm.families.Poisson()),
    "gamma": (GammaRegressor(alpha=0), rng.gamma(4, np.exp(TREND)), sm.families.Gamma(sm.families.links.Log())),
}


def terms(found, part):
    return np.c_[np.ravel(getattr(found.intercept, part)), np.atleast_2d(getattr(found.coef, part))].squeeze()


@pytest.mark.parametrize("name", CASES)
def test_weighted_fits_match_statsmodels_on_repeated_rows(name):
    model, y, family = CASES[name]
    found = model.fit(X, y, WEIGHTS).inference(X, y, WEIGHTS, level=0.9)
    repeated = sm.GLM(y.repeat(WEIGHTS).astype(float), sm.add_constant(X.repeat(WEIGHTS, axis=0)), family)
    expected = repeated.fit(tol=1e-13, use_t=name in ("gaussian", "gamma"))
    assert_allclose(terms(found, "standard_error"), expected.bse, rtol=1e-7)
    assert_allclose(terms(found, "p_value"), expected.pvalues, rtol=1e-5)
    assert_allclose(np.c_[terms(found, "low"), terms(found, "high")], expected.conf_int(0.1), rtol=1e-6)
    figures = [found.log_likelihood, found.aic, found.bic, found.deviance, found.dispersion, found.degrees_of_freedom]
    assert_allclose(figures, [expected.llf, expected.aic, expected.bic_llf, expected.deviance, expected.scale, 4])


def test_three_classes_match_statsmodels_as_differences_from_their_mean():
    y = np.digitize(TREND + np.random.default_rng(1).logistic(size=300), [-1, 1])
    found = LogisticRegression(C=np.inf).fit(X, y).inference(X, y)
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    variances = np.diag(centring @ expected.cov_params() @ centring.T)
    assert_allclose(terms(found, "standard_error").ravel(), np.sqrt(variances), rtol=1e-6)
    assert_allclose([found.log_likelihood, found.aic], [expected.llf, expected.aic])


def test_longley_standard_errors_match_nist():
    """The certified values of NIST's Statistical Reference Datasets."""
    data = sm.datasets.longley.load()
    found = LinearRegression().fit(data.exog, data.endog).inference(data.exog, data.endog)
    certified = [890420.383607373, 84.9149257747669, 0.0334910077722432, 0.488399681651699]
    certified += [0.214274163161675, 0.226073200069370, 455.478499142212]
    assert_allclose(terms(found, "standard_error"), certified, rtol=1e-10)


def test_ridge_has_effective_degrees_of_freedom_and_no_p_values():
    y = np.c_[CASES["gaussian"][1], CASES["gamma"][1]]
    model = Ridge([300, 0]).fit(X, y)
    found, centred = model.inference(X, y), X - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + 300 * np.eye(3))
    freedom, squares = 1 + np.trace(centred @ inverse @ centred.T), np.sum((y - model.predict(X))[:, 0] ** 2)
    assert_allclose(found.degrees_of_freedom, [freedom, 4])
    assert_allclose(found.gcv[0], squares / 300 / (1 - freedom / 300) ** 2)
    assert_allclose(found.coef.standard_error[0], np.sqrt(np.diag(inverse) * squares / (300 - freedom)))
    assert np.isnan(found.coef.p_value).tolist() == [[True] * 3, [False] * 3]


def test_the_lasso_counts_its_columns_and_claims_no_errors():
    y = CASES["gaussian"][1]
    model = Lasso(1).fit(X, y)
    found = model.inference(X, y)
    assert found.degrees_of_freedom == 1 + np.count_nonzero(model.coef_) == 3
    assert np.isnan([terms(found, part) for part in ("standard_error", "low", "p_value")]).all()


def test_only_redundant_columns_lack_an_error():
    y, levels = CASES["gaussian"][1], np.eye(3)[np.arange(300) % 3]
    full, reduced = np.c_[X, levels], np.c_[X, levels[:, 1:]]
    found, expected = (LinearRegression().fit(table, y).inference(table, y) for table in (full, reduced))
    assert_allclose(found.coef.standard_error, np.r_[expected.coef.standard_error[:3], [np.nan] * 3])
    assert np.isnan(found.intercept.standard_error)
    assert found.degrees_of_freedom == 6
