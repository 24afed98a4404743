import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

from foldwise import TweedieRegressor


def generate_problem(row_count, feature_count=3):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.5, 1.5, (row_count, feature_count))
    return X, rng.gamma(20, (1 + X[:, :2] @ [1.5, -0.3]) / 20), rng.integers(0, 4, row_count)


def compute_gradient(model, X, y):
    """The gradient of the unweighted objective with respect to the coefficients, under the identity link."""
    means = model.predict(X)
    return ((means - y) / means**model.power) @ X / len(y) + model.alpha * model.coef_


@pytest.mark.filterwarnings("error:TweedieRegressor did not converge")
@pytest.mark.parametrize("link", ["auto", "identity", "log"])
@pytest.mark.parametrize("power", [-1.5, 0, 0.5, 1, 1.5, 2, 3])
def test_every_power_and_link_matches_scikit_learn(power, link):
    X, y, weights = generate_problem(200)
    settings = {"power": power, "link": link, "alpha": 0.01}
    expected = linear_model.TweedieRegressor(**settings, solver="newton-cholesky", tol=1e-11).fit(X, y, weights)
    for layout in [np.array, sparse.csr_array]:
        model = TweedieRegressor(**settings).fit(layout(X), y, weights)
        assert_allclose(np.r_[model.intercept_, model.coef_], np.r_[expected.intercept_, expected.coef_], atol=1e-5)
        assert_allclose(model.predict(X), expected.predict(X), rtol=1e-5)
        assert_allclose(model.score(X, y, weights), expected.score(X, y, weights), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The Identity link function does not respect")
@pytest.mark.parametrize(("power", "link"), [(1.5, "log"), (3, "log"), (1.5, "identity"), (2, "identity")])
def test_inference_matches_statsmodels(power, link):
    X, y, _ = generate_problem(300)
    if (power, link) == (1.5, "log"):
        y[::3] = 0
    links = {"log": sm.families.links.Log(), "identity": sm.families.links.Identity()}
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Tweedie(links[link], var_power=power)).fit(tol=1e-13)
    inference = TweedieRegressor(power=power, link=link, alpha=0, tol=1e-9).fit(X, y).inference(X, y)
    assert_allclose(inference.coef.value, expected.params[1:], atol=1e-6)
    assert_allclose(inference.coef.standard_error, expected.bse[1:], rtol=1e-5)
    assert_allclose([inference.deviance, inference.dispersion], [expected.deviance, expected.scale], rtol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(100, 3), (30_000, 3), (20, 100)])
def test_the_identity_link_reaches_a_stationary_point(shape, fit_intercept):
    X, y, _ = generate_problem(*shape)
    model = TweedieRegressor(power=1.5, link="identity", alpha=0.1, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(compute_gradient(model, X, y), 0, atol=1e-5)


def test_an_infeasible_warm_start_is_replaced():
    X, y, _ = generate_problem(100)
    model = TweedieRegressor(power=2, link="identity", alpha=0, warm_start=True).fit(X, y)
    expected = -model.coef_
    assert_allclose(model.fit(-5 * X, y).coef_, expected / 5, atol=1e-5)


def test_the_identity_link_fails_if_no_predictions_are_all_positive():
    with pytest.raises(ValueError, match="fit an intercept or use the log link"):
        TweedieRegressor(power=1.5, link="identity", fit_intercept=False).fit([[-1], [1]], [1, 2])


def test_predictions_use_the_link_of_the_fit():
    X, y, _ = generate_problem(50)
    model = TweedieRegressor(power=1.5).fit(X, y)
    expected = model.predict(X)
    assert_allclose(model.set_params(power=0).predict(X), expected)


@pytest.mark.parametrize(
    ("settings", "target", "message"),
    [
        ({"power": np.nan}, 1, "power must be a finite number"),
        ({"link": "logit"}, 1, "link must be one of"),
        ({"power": 0.5}, -1, "y holds -1, but .* needs targets >= 0"),
        ({"power": 1.5}, -1, "y holds -1, but .* needs targets >= 0"),
        ({"power": 2, "link": "identity"}, 0, "y holds 0, but .* needs targets > 0"),
    ],
)
def test_an_invalid_parameter_or_target_is_named(settings, target, message):
    with pytest.raises(ValueError, match=message):
        TweedieRegressor(**settings).fit([[0], [1], [2]], [1, target, 2])
