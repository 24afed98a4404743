"""`outlier_score` against scikit-learn's detectors, and `keep="all"`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import foldwise


@pytest.mark.parametrize("load_table", [load_digits, load_wine])
def test_outlier_score_matches_isolation_forest_and_neighbour_distance(load_table):
    features, classes = load_table(return_X_y=True)
    precisions = []
    for label in range(3):
        inliers = np.flatnonzero(classes == label)
        outliers = np.random.default_rng(label).choice(np.flatnonzero(classes != label), len(inliers) // 16, False)
        rows = np.concatenate([inliers, outliers])
        table = pd.DataFrame(features[rows]).add_prefix("x")
        scores = [
            foldwise.density(table).predict(table)["outlier_score"],
            -IsolationForest(random_state=0).fit(table).score_samples(table),
            NearestNeighbors(n_neighbors=5).fit(scale(table)).kneighbors()[0][:, -1],
        ]
        precisions.append([average_precision_score(classes[rows] != label, values) for values in scores])
    actual, *peers = np.mean(precisions, axis=0)
    assert actual >= 0.9 * max(peers)


def test_keep_all_copies_every_column_with_its_type():
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60).astype("float32")})
    table["kind"] = pd.Categorical(["b", "a"] * 30, categories=["b", "a"], ordered=True)
    result = foldwise.cluster(table, k=2).predict(table, keep="all")
    pd.testing.assert_frame_equal(result.drop(columns="cluster"), table)


def test_model_is_not_saved_under_a_table_name(tmp_path):
    model = foldwise.cluster({"x": np.random.default_rng(0).normal(size=60)})
    with pytest.raises(ValueError, match="names a table"):
        model.save(tmp_path / "labels.csv")
