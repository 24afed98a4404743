import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

from foldwise import PolynomialFeatures, StandardScaler


@parametrize_with_checks([StandardScaler(), StandardScaler(with_mean=False), PolynomialFeatures()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
def test_scaler_agrees_with_scikit_learn_on_weights_and_gaps(layout):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (9000, 5)) * (rng.random((9000, 5)) < 0.6)
    X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.integers(0, 4, len(X))
    centre = not sparse.issparse(layout(X))
    expected = preprocessing.StandardScaler(with_mean=centre).fit(X, sample_weight=weights)
    model = StandardScaler(with_mean=centre)
    for part in (slice(0, 100), slice(100, None)):
        model.partial_fit(layout(X[part]), sample_weight=weights[part])
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-12)
    scaled = model.transform(layout(X))
    restored = model.inverse_transform(scaled)
    assert_allclose(scaled if centre else scaled.toarray(), expected.transform(X), atol=1e-12)
    assert_allclose(restored if centre else restored.toarray(), X, atol=1e-12)


def test_scaler_tells_a_constant_from_a_small_spread():
    steps = np.arange(5000) % 5 - 2.0
    model = StandardScaler().fit(np.c_[np.full(5000, 0.1), 1e-30 * steps, 1.7e12 + steps])
    assert_allclose(model.scale_, [1, 1e-30 * 2**0.5, 2**0.5], rtol=1e-13)


def test_scaler_names_an_infinity_after_a_gap():
    X = np.array([[np.nan, 1], [2, np.inf]])
    with pytest.raises(ValueError, match="X contains infinity at row 1, column 1"):
        StandardScaler().fit(X)
    with pytest.raises(ValueError, match="X contains infinity at row 1, column 1"):
        StandardScaler().fit(np.eye(2)).transform(X)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("degree", [0, 1, 3, (2, 4), (5, 6)])
@pytest.mark.parametrize("settings", [{}, {"interaction_only": True}, {"include_bias": False, "order": "F"}], ids=str)
def test_polynomial_features_agree_with_scikit_learn(layout, degree, settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.7)
    if degree == 0 and "order" in settings:
        with pytest.raises(ValueError, match="degree"):
            PolynomialFeatures(degree, **settings).fit(X)
        return
    expected = preprocessing.PolynomialFeatures(degree, **settings).fit(X)
    model = PolynomialFeatures(degree, **settings).fit(layout(X))
    products = model.transform(layout(X))
    assert sparse.issparse(products) == sparse.issparse(layout(X))
    assert_allclose(products.toarray() if sparse.issparse(products) else products, expected.transform(X), rtol=1e-14)
    assert np.array_equal(model.powers_, expected.powers_)
    assert np.array_equal(model.get_feature_names_out(list("abcd")), expected.get_feature_names_out(list("abcd")))


def test_too_many_products_are_refused():
    with pytest.raises(ValueError, match="more than the 2147483647"):
        PolynomialFeatures(9).fit(np.ones((2, 500)))
