import numpy as np
import pytest
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise


@parametrize_with_checks(
    [
        foldwise.LinearRegression(),
        foldwise.Ridge(),
        foldwise.RidgeCV(),
        foldwise.RidgeCV(cv=3),
        foldwise.Lasso(),
        foldwise.LassoCV(cv=3),
        foldwise.ElasticNet(),
        foldwise.ElasticNetCV(cv=3),
        foldwise.LogisticRegression(),
        foldwise.LogisticRegression(l1_ratio=0.5),
        foldwise.LogisticRegressionCV(Cs=3, cv=3),
        foldwise.PoissonRegressor(),
        foldwise.GammaRegressor(),
        foldwise.TweedieRegressor(),
        foldwise.TweedieRegressor(power=1.5),
        foldwise.QuantileRegressor(),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso"])
def test_a_target_in_a_column_gives_scikit_learns_shapes(name):
    X = np.random.default_rng(0).normal(size=(20, 3))
    ours, theirs = (getattr(library, name)().fit(X, X[:, :1]) for library in (foldwise, linear_model))
    assert (ours.intercept_.shape, ours.inference(X, X[:, :1]).intercept.low.shape) == ((1,), (1,))
    assert ours.coef_.shape == theirs.coef_.shape and ours.predict(X).shape == theirs.predict(X).shape


def test_a_flag_must_be_true_or_false():
    with pytest.raises(ValueError, match="positive must be True or False, not 'no'"):
        foldwise.Ridge(positive="no").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("model", [foldwise.Lasso, foldwise.Ridge, foldwise.PoissonRegressor])
def test_max_iter_may_be_huge(model):
    X, y = [[0], [1], [2]], [1, 5, 9]
    assert model(max_iter=10**10).fit(X, y).coef_ == model().fit(X, y).coef_
