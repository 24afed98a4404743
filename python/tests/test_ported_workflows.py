"""scikit-learn's kinds of workflow give the same answers when only the import changes.

Each workflow takes `ml`, which is scikit-learn's classes or foldwise's, and returns what a user would look at.
"""

import io
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import BaggingClassifier, StackingRegressor
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import make_scorer, mean_absolute_error, silhouette_score
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import all_estimators, estimator_html_repr

import foldwise

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
# scikit-learn's default tolerances stop well short of the optimum.
TIGHT = {"tol": 1e-10, "max_iter": 100_000}


def search_over_a_mixed_frame(ml):
    X = pd.read_csv(PENGUINS).dropna(subset="sex")
    y = X.pop("sex")
    numbers = make_pipeline(SimpleImputer(), ml.StandardScaler(), ml.PolynomialFeatures(include_bias=False))
    columns = ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(dtype_include="number")),
            ("levels", OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["species", "island"]),
        ]
    )
    steps = Pipeline([("columns", columns), ("model", ml.LogisticRegression(class_weight="balanced", **TIGHT))])
    grid = {"model__C": [0.1, 1], "columns__numbers__polynomialfeatures__degree": [1, 2]}
    search = GridSearchCV(steps.set_output(transform="pandas"), grid, scoring="roc_auc", cv=3, n_jobs=2).fit(X, y)
    joblib.dump(search, file := io.BytesIO())
    file.seek(0)
    best = joblib.load(file).best_estimator_
    assert "LogisticRegression" in estimator_html_repr(best)
    return search.cv_results_["mean_test_score"], best[-1].feature_names_in_, best[-1].coef_, best.predict(X)


def calibrated_digits(ml):
    X, y = (part[:400] for part in datasets.load_digits(return_X_y=True))
    steps = make_pipeline(ml.PCA(0.8, whiten=True), ml.LogisticRegression(**TIGHT))
    scores = cross_validate(steps, X, y, cv=3, scoring=["accuracy", "neg_log_loss", "roc_auc_ovr"])
    calibrated = CalibratedClassifierCV(steps, cv=2).fit(X, y)
    importances = permutation_importance(steps.fit(X, y), X, y, n_repeats=1, random_state=0).importances_mean
    return scores["test_neg_log_loss"], scores["test_roc_auc_ovr"], calibrated.predict_proba(X), importances


def choosing_clusters_and_bandwidths(ml):
    X, _ = datasets.make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    grid = {"n_components": [1, 2, 3, 4], "covariance_type": ["full", "spherical"]}
    mixtures = GridSearchCV(ml.GaussianMixture(random_state=0), grid, scoring=lambda model, X: -model.bic(X), cv=3)
    best = mixtures.fit(X).best_estimator_
    silhouettes = [silhouette_score(X, ml.KMeans(k, n_init=3, random_state=0).fit_predict(X)) for k in (2, 3, 4)]
    bandwidths = GridSearchCV(ml.KernelDensity(), {"bandwidth": [0.3, 1, 3, 10]}, cv=3).fit(X)
    return best.n_components, best.bic(X), np.argmax(silhouettes), bandwidths.cv_results_["mean_test_score"]


def selecting_columns(ml):
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    by_lasso = SelectFromModel(ml.LassoCV(cv=TimeSeriesSplit(3), **TIGHT)).fit(X, y)
    by_net = SelectFromModel(ml.ElasticNetCV(l1_ratio=[0.5, 1], alphas=10, **TIGHT)).fit(X, y)
    one_by_one = RFECV(ml.Ridge(0.1), cv=3).fit(X, y)
    return by_lasso.get_feature_names_out(), by_lasso.estimator_.mse_path_, by_net.get_support(), one_by_one.ranking_


def wrapped_regressors(ml):
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    logged = TransformedTargetRegressor(ml.RidgeCV(np.logspace(-3, 1, 5)), func=np.log, inverse_func=np.exp)
    scaled = TransformedTargetRegressor(ml.Lasso(0.002, **TIGHT), transformer=ml.StandardScaler())
    counts = ml.PoissonRegressor(alpha=0.01, **TIGHT)
    stack = StackingRegressor([("a", logged), ("b", scaled), ("c", counts)], ml.LinearRegression(positive=True))
    both = MultiOutputRegressor(ml.GammaRegressor(alpha=0.001, **TIGHT)).fit(X, np.c_[y, y**2])
    curve = partial_dependence(counts.fit(X, y), X, ["bmi"], grid_resolution=5)["average"]
    return stack.fit(X, y).predict(X), both.predict(X), curve


def wrapped_classifiers_on_words(ml):
    penguins = pd.read_csv(PENGUINS)
    texts = [" ".join(map(str, row)) for row in penguins.drop(columns="species").to_numpy()]
    X, y = HashingVectorizer(n_features=256).transform(texts), penguins["species"].astype("category")
    each = OneVsRestClassifier(ml.LogisticRegression(**TIGHT))
    bag = BaggingClassifier(ml.LogisticRegression(**TIGHT), 3, random_state=0).fit(X, y)
    return cross_val_predict(each, X, y, cv=3, method="predict_proba"), bag.predict_proba(X)


def routing_weights_and_groups(ml):
    X, y = datasets.load_diabetes(return_X_y=True)
    given = {"sample_weight": 1.0 + np.arange(len(y)) % 3, "groups": np.arange(len(y)) // 20}
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = ml.StandardScaler().set_fit_request(sample_weight=True)
        lasso = ml.LassoCV(alphas=10, cv=GroupKFold(3), **TIGHT).set_fit_request(sample_weight=True)
        scorer = make_scorer(mean_absolute_error).set_score_request(sample_weight=True)
        steps = make_pipeline(scaler, lasso)
        scores = cross_validate(steps, X, y, cv=GroupKFold(3), scoring=scorer, params=given)["test_score"]
        return scores, steps.fit(X, y, **given)[-1].mse_path_


def batches_and_warm_starts(ml):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    scaler, model = ml.StandardScaler(), ml.LogisticRegression(warm_start=True, **TIGHT)
    for batch in np.array_split(X, 4):
        scaler.partial_fit(batch)
    path = [model.set_params(C=C).fit(scaler.transform(X), y).decision_function(scaler.transform(X)) for C in (0.01, 1)]
    return scaler.var_, scaler.n_samples_seen_, *path


def polars_in_and_out(ml):
    X = pl.read_csv(PENGUINS, null_values=["NA", ""]).drop_nulls().select(pl.selectors.numeric())
    steps = make_pipeline(ml.StandardScaler(), ml.PCA(2)).set_output(transform="polars")
    scores = steps.fit_transform(X)
    return scores.columns, scores.to_numpy(), steps.inverse_transform(scores)


@pytest.mark.parametrize(
    "workflow",
    [
        search_over_a_mixed_frame,
        calibrated_digits,
        choosing_clusters_and_bandwidths,
        selecting_columns,
        wrapped_regressors,
        wrapped_classifiers_on_words,
        routing_weights_and_groups,
        batches_and_warm_starts,
        polars_in_and_out,
    ],
)
def test_only_the_import_changes(workflow):
    for ours, theirs in zip(workflow(foldwise), workflow(SimpleNamespace(**dict(all_estimators()))), strict=True):
        if np.asarray(theirs).dtype.kind == "f":
            assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, equal_nan=False)
        else:
            assert_array_equal(ours, theirs)
