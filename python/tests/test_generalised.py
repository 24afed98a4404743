import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning

from foldwise import GammaRegressor, LogisticRegression, LogisticRegressionCV, PoissonRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def problem(rows, width, classes):
    rng = np.random.default_rng(rows)
    X = (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, width))) * (rng.random((rows, width)) < 0.7)
    y = (X[:, :4] @ rng.normal(size=(4, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return X, y, rng.integers(0, 4, rows).astype(float)


def assert_optimal(model, X, y, weights, tolerance=1e-6):
    residuals = (np.eye(y.max() + 1)[y] - model.predict_proba(X))[:, -len(model.coef_) :] * weights[:, None]
    l1 = model.l1_ratio / model.C
    slopes = (X.T @ residuals).T - (1 / model.C - l1) * model.coef_
    allowed = np.where(model.coef_, l1 * np.sign(model.coef_), slopes.clip(-l1, l1))
    assert_allclose(slopes, allowed, atol=tolerance * weights.sum())
    assert_allclose(residuals.sum(axis=0) * model.fit_intercept, 0, atol=tolerance * weights.sum())


@pytest.mark.parametrize("shape", [(200, 6), (20_000, 8), (40, 300)])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "settings", [{}, {"l1_ratio": 1, "C": 0.3}, {"l1_ratio": 0.5, "fit_intercept": False}, {"C": np.inf}], ids=str
)
def test_logistic_regression_reaches_the_optimum(shape, classes, layout, settings):
    X, y, weights = problem(*shape, classes)
    assert_optimal(LogisticRegression(**settings).fit(layout(X), y, weights), X, y, weights)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"C": np.inf}, {"l1_ratio": 1, "C": 10}], ids=str)
def test_thousands_of_sparse_columns(classes, settings):
    rng = np.random.default_rng(0)
    X = sparse.csr_array((rng.random(40_000), (rng.integers(0, 2000, 40_000), rng.geometric(1e-3, 40_000))))
    y = (X @ rng.normal(size=(X.shape[1], classes))).argmax(axis=1)
    assert_optimal(LogisticRegression(**settings).fit(X, y), X, y, np.ones(2000))


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
@pytest.mark.parametrize("C", [1, np.inf])
def test_separable_classes_in_raw_units(load, C):
    X, y = load(return_X_y=True)
    assert_optimal(LogisticRegression(C=C).fit(X, y), X, y, np.ones(len(y)), 1e-8)


@pytest.mark.parametrize("class_weight", ["balanced", {"b": 4}])
def test_class_weights_and_named_classes(class_weight):
    X, y, weights = problem(300, 5, 3)
    y = np.array(["c", "a", "b"])[y]
    expected = linear_model.LogisticRegression(class_weight=class_weight, tol=1e-12).fit(X, y, weights)
    model = LogisticRegression(class_weight=class_weight).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert np.array_equal(model.predict(X), expected.predict(X))


def test_tiny_probabilities_keep_their_digits():
    model = LogisticRegression().fit([[-1], [1]], [0, 1])
    scores = model.decision_function([[100], [1e6]])
    assert_allclose(model.predict_proba([[100]])[0, 0], np.exp(-scores[0]), rtol=1e-12)
    assert_allclose(model.predict_log_proba([[1e6]])[0, 0], -scores[1])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refit": False},
        {"scoring": "accuracy", "use_legacy_attributes": False},
        {"class_weight": "balanced", "l1_ratios": [0.0], "fit_intercept": False},
    ],
    ids=str,
)
def test_cross_validation_agrees_with_scikit_learn(classes, settings):
    X, y, weights = problem(240, 5, classes)
    settings = {"Cs": [0.01, 0.3, 10], "cv": 3, "scoring": "neg_log_loss"} | settings
    expected = linear_model.LogisticRegressionCV(solver="newton-cg", tol=1e-9, **settings).fit(X, y, weights)
    model = LogisticRegressionCV(**settings).fit(X, y, weights)
    for name in ("C_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        ours, theirs = getattr(model, name), getattr(expected, name)
        if isinstance(theirs, dict):
            assert list(ours) == list(theirs)
            ours, theirs = list(ours.values()), list(theirs.values())
        assert_allclose(ours, theirs, atol=1e-4, err_msg=name, strict=True)
    assert model.n_iter_.shape == expected.n_iter_.shape


def test_cross_validation_over_l1_ratios_refits_the_best():
    X, y, _ = problem(150, 40, 2)
    model = LogisticRegressionCV(Cs=5, l1_ratios=[0, 0.5, 1], use_legacy_attributes=False).fit(X, y)
    assert model.l1_ratio_ > 0
    assert_allclose(model.coef_, LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_).fit(X, y).coef_, atol=1e-7)


@pytest.mark.parametrize("rows", [100, 30_000])
@pytest.mark.parametrize("estimator", [PoissonRegressor, GammaRegressor])
@pytest.mark.parametrize("size", [1, 1e9])
def test_log_links_reach_the_optimum_in_raw_units(rows, estimator, size):
    standard, _, weights = problem(rows, 4, 2)
    X = standard * [1e4, 1e-3, 1e7, 1] + [0, 1, 1.7e9, 0]
    y = 1 + np.random.default_rng(0).poisson(size * np.exp(standard @ [0.5, -0.3, 0.2, 0.4]))
    model = estimator(alpha=0).fit(X, y, weights)
    means = model.predict(X)
    residuals = (y - means) / (means if estimator is GammaRegressor else size)
    assert_allclose((weights * residuals) @ np.c_[standard, np.ones(rows)] / rows, 0, atol=1e-6)


@pytest.mark.parametrize("estimator", [PoissonRegressor, GammaRegressor])
def test_log_links_agree_with_scikit_learn(estimator):
    X, y, weights = problem(200, 5, 6)
    expected = getattr(linear_model, estimator.__name__)(alpha=0.1, tol=1e-10).fit(X, y + 1, weights)
    model = estimator(alpha=0.1).fit(X, y + 1, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.score(X, y + 1, weights), expected.score(X, y + 1, weights), rtol=1e-5)
    with pytest.raises(ValueError, match=r"y holds -1, but the \w+ family needs"):
        model.fit(X, np.r_[y[1:] + 1, -1])


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_redundant_columns_get_the_least_norm_without_a_penalty(layout):
    X, y, _ = problem(3000, 4, 6)
    x, levels = X[:, 0], np.eye(3)[np.digitize(X[:, 1], [-0.2, 1])]
    reduced, full = np.c_[x, levels[:, :2]], layout(np.c_[x, 3 * x + 7, levels, np.full(3000, 0.1)])
    expected, model = PoissonRegressor(alpha=0).fit(reduced, y), PoissonRegressor(alpha=0).fit(full, y)
    slope, effects = expected.coef_[0], np.r_[expected.coef_[1:], 0]
    assert_allclose(model.coef_, np.r_[0.1 * slope, 0.3 * slope, effects - effects.mean(), 0], atol=1e-9)
    assert_allclose(model.predict(full), expected.predict(reduced))


def test_a_warm_start_resumes_and_a_step_limit_warns():
    X, y, _ = problem(300, 5, 3)
    model = LogisticRegression(warm_start=True, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model.fit(X, y)
    model.set_params(max_iter=100).fit(X, y)
    assert model.fit(X, y).n_iter_[0] == 1
