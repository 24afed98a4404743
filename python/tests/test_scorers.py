"""What a scorer receives during cross-validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics

from foldwise import LogisticRegressionCV, RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 4))
CLASS_INDICES = (X[:, 0] + 0.5 * RNG.normal(size=200) > 0.6).astype(int)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (-1, 1), ("no", "yes")])
@pytest.mark.parametrize("scoring", ["recall", "f1", "precision", "roc_auc", "neg_brier_score"])
def test_logistic_cv_scores_equal_scikit_learns(labels, scoring):
    y = np.array(labels)[CLASS_INDICES]
    parameters = {"Cs": [1e-3, 0.03, 1], "cv": 3, "tol": 1e-10, "use_legacy_attributes": False}
    expected = linear_model.LogisticRegressionCV(scoring=scoring, **parameters).fit(X, CLASS_INDICES)
    assert_allclose(LogisticRegressionCV(scoring=scoring, **parameters).fit(X, y).scores_, expected.scores_, atol=1e-5)


def test_logistic_cv_keeps_an_explicit_positive_class():
    scorer = metrics.make_scorer(metrics.recall_score, pos_label=1)
    model = LogisticRegressionCV(Cs=[1e-6], scoring=scorer, use_legacy_attributes=False).fit(X, CLASS_INDICES + 1)
    # The strong penalty predicts the majority class, which is 1, for every row.
    assert_allclose(model.scores_, 1)


def test_logistic_cv_passes_each_candidates_parameters_to_a_scorer():
    def score_candidate(candidate, X, y):
        assert not candidate.fit_intercept
        return candidate.C + candidate.l1_ratio

    model = LogisticRegressionCV(
        Cs=[1, 10], l1_ratios=[0, 0.5], fit_intercept=False, scoring=score_candidate, use_legacy_attributes=False
    )
    assert_allclose(model.fit(X, CLASS_INDICES).scores_[0], [[1, 10], [1.5, 10.5]])


def test_ridge_cv_passes_each_candidates_parameters_to_a_scorer():
    def score_candidate(candidate, X, y):
        assert not candidate.fit_intercept
        return -abs(candidate.alpha - 7)

    assert RidgeCV([0.1, 7, 50], cv=3, fit_intercept=False, scoring=score_candidate).fit(X, X[:, 0]).alpha_ == 7
