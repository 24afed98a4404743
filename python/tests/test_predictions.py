"""Predictions, scores and scaling read X in place, so each layout and width takes a path of its own."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import foldwise

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "f32 rows": lambda x: np.ascontiguousarray(x, np.float32),
    "f32 columns": lambda x: np.asfortranarray(x, np.float32),
    "sparse": scipy.sparse.csr_array,
}


def table(rows, width):
    """Numbers that float32 holds exactly, a third of them 0."""
    rng = np.random.default_rng(rows + width)
    return rng.integers(-800, 800, (rows, width)) / 256 * (rng.random((rows, width)) < 0.67), rng


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("targets", [1, 3, 6])
def test_predictions_are_the_product_at_every_width(layout, targets):
    for rows, width in [(1, 5), (7, 1), (9, 2), (41, 3), (40, 8), (43, 9), (50, 17), (9001, 13), (70, 1500)]:
        x, rng = table(rows, width)
        model = foldwise.Ridge().fit(x, rng.standard_normal((rows, targets)))
        model.coef_ = rng.standard_normal(model.coef_.shape)
        assert_allclose(model.predict(LAYOUTS[layout](x)), x @ model.coef_.T + model.intercept_, atol=1e-11)


def test_a_row_is_predicted_alike_alone_and_among_others():
    x, rng = table(203, 11)
    model = foldwise.Ridge().fit(x, rng.standard_normal(203))
    assert_array_equal(model.predict(x), [model.predict(row[None])[0] for row in x])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bad_number_is_named_at_its_own_row(layout):
    x, rng = table(20_000, 5)
    model = foldwise.Ridge().fit(x, y := rng.standard_normal(len(x)))
    x[17_001, 0] = np.nan
    for call in (model.predict, lambda x: model.score(x, y), foldwise.PolynomialFeatures().fit):
        with pytest.raises(ValueError, match="row 17001, column 0"):
            call(LAYOUTS[layout](x))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("learner", "power"), [("Ridge", 0), ("PoissonRegressor", 1), ("GammaRegressor", 2)])
def test_score_is_the_explained_deviance(learner, power, weighted):
    x, rng = table(20_000, 4)
    y = rng.gamma(2, np.exp(x[:, 0] / 3)) * (rng.random(len(x)) < (0.8 if power < 2 else 1))
    weights = rng.integers(3, size=len(y)) if weighted else None
    model = getattr(foldwise, learner)().fit(x, y)
    expected = metrics.d2_tweedie_score(y, model.predict(x), sample_weight=weights, power=power)
    assert model.score(x, pd.Series(y), weights) == pytest.approx(expected, rel=1e-12)


def test_a_constant_target_is_wholly_explained_or_not_at_all():
    x, _ = table(30, 2)
    model = foldwise.LinearRegression().fit(x, np.full(30, 0.1))
    assert (model.score(x, np.full(30, 0.1)), model.score(x, np.full(30, 0.3))) == (1, 0)


@pytest.mark.parametrize("names", [[0, 1], [False, True], [-1, 4, 9], ["a", "b", "c"], list(range(7))])
def test_classes_and_their_scores_follow_the_probabilities(names):
    x, rng = table(9000, 7)
    y = np.take(names, (x[:, : len(names)] + rng.gumbel(size=(len(x), len(names)))).argmax(1))
    weights = rng.random(len(y))
    model = foldwise.LogisticRegressionCV(Cs=2, cv=2, scoring="neg_log_loss").fit(x, y)
    probabilities = model.predict_proba(x)
    assert_array_equal(model.predict(x), np.take(names, probabilities.argmax(1)), strict=True)
    assert model.score(x, y, weights) == pytest.approx(-metrics.log_loss(y, probabilities, sample_weight=weights))
    model.scoring = "accuracy"
    for given in (None, weights):
        expected = metrics.accuracy_score(y, model.predict(x), sample_weight=given)
        assert model.score(x, y, given) == pytest.approx(expected)
    with pytest.raises(ValueError, match="NaN"):
        model.score(x, y, np.nan * weights)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "sparse"])
@pytest.mark.parametrize("shape", [(1, 3), (5, 1), (40_001, 3), (700, 300), (3, 40_000)])
def test_scaling_keeps_the_layout_and_passes_over_nan(layout, shape):
    x, _ = table(*shape)
    x[1:2, 0] = np.nan
    given = LAYOUTS[layout](x)
    scaler = foldwise.StandardScaler().fit(given)
    scaled, deviations = scaler.transform(given), np.nanstd(x, axis=0)
    assert (scaled.dtype, scaled.flags.f_contiguous) == (given.dtype, given.flags.f_contiguous)
    assert_allclose(scaled, (x - np.nanmean(x, axis=0)) / np.where(deviations > 0, deviations, 1), atol=1e-6)


def test_a_frame_of_mixed_numbers_is_read_as_its_array_and_by_its_names():
    x, rng = table(50, 2)
    frame = pd.DataFrame({"a": x[:, 0], "b": np.float32(x[:, 1]), "c": np.arange(50), "d": x[:, 0] > 0})
    model = foldwise.Ridge().fit(frame, y := rng.standard_normal(50))
    assert_allclose(model.predict(frame), foldwise.Ridge().fit(values := frame.to_numpy(float), y).predict(values))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c", "d"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(values)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("components", [0, 1, 3, 9])
def test_pca_densities_are_those_of_its_normal_distribution(layout, components):
    x, _ = table(700, 9)
    model = foldwise.PCA(components, whiten=True).fit(x)
    expected = scipy.stats.multivariate_normal(model.mean_, model.get_covariance()).logpdf(x)
    assert_allclose(model.score_samples(LAYOUTS[layout](x)), expected)
