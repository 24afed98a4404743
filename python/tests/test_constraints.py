"""Monotone constraints in `fit`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import foldwise

pytestmark = pytest.mark.filterwarnings("ignore:.*(extrapolate|unseen|not seen|ceiling):UserWarning")


def make_table(rng, row_count, task):
    """The truth is not monotone in `a` or in `b`, and both interact with other columns."""
    a, b, c = rng.normal(size=(3, row_count))
    b = np.exp(b)
    level = rng.integers(25, size=row_count)
    raw = a + np.sin(3 * a) + a * c + a * (level % 2) + np.cos(np.log(b) * c) - 0.2 * a * np.log(b) - 0.1 * b
    y = {
        "number": raw + 0.3 * rng.normal(size=row_count),
        "amount": rng.gamma(5, np.exp(0.4 * raw)),
        "class": rng.random(row_count) < expit(2 * raw),
    }[task]
    table = pd.DataFrame({"a": a, "b": b, "c": c, "kind": [f"k{index}" for index in level], "y": y})
    return table.assign(c=table.c.mask(rng.random(row_count) < 0.05))


@pytest.mark.parametrize(
    ("seed", "task", "options"),
    [
        (0, "number", {}),
        (1, "class", {}),
        (2, "amount", {"features": "additive"}),
        (3, "class", {"features": "pairs"}),
        (4, "number", {"features": "kernel"}),
        (5, "number", {"features": "trees"}),
        (6, "number", {"quantile": 0.8}),
        (7, "amount", {"features": "splines", "family": "gamma", "penalty": "lasso"}),
    ],
)
def test_constraints_hold_for_every_row(seed, task, options):
    rng = np.random.default_rng(seed)
    model = foldwise.fit(make_table(rng, 2500, task), target="y", increasing="a", decreasing="b", **options)
    rows = make_table(rng, 150, task)
    rows.loc[:20, "kind"] = "unseen"
    rows.loc[20:40, "c"] *= 10
    grid = np.concatenate([[-1e3, -20], np.linspace(-5, 30, 140), [1e3]])
    for column, sign in [("a", 1), ("b", -1)]:
        output = model.predict(rows.loc[np.repeat(rows.index, len(grid))].assign(**{column: np.tile(grid, len(rows))}))
        steps = sign * np.diff(output.iloc[:, -1].to_numpy().reshape(len(rows), len(grid)))
        assert steps.min() >= -1e-12
        assert steps.max() > 0.01
    summary = model.summary["constraints"]
    assert summary["validation_loss"] > summary["unconstrained_validation_loss"]


def test_linear_fit_is_the_constrained_least_squares_solution():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3)) @ [[1, 0.6, 0], [0, 1, 0.5], [0, 0, 1]]
    y = X @ [-1, 2, 0.5] + rng.normal(size=800)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)
    model = foldwise.fit(table, target="y", increasing=["a", "b"], features="linear", penalty="none")
    expected = lsq_linear(np.c_[np.ones(800), X], y, bounds=([-np.inf, 0, 0, -np.inf], np.inf), tol=1e-14).x
    assert_allclose([term["estimate"] for term in model.summary["coefficients"]], expected, atol=1e-6)


def test_violated_logistic_slope_gives_the_fit_without_that_column():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 2000))
    table = pd.DataFrame({"a": a, "b": b + 0.5 * a, "y": rng.random(2000) < expit(1 + b - 3 * a)})
    model = foldwise.fit(table, target="y", increasing="a", features="linear", penalty="none")
    expected = LogisticRegression(C=np.inf, tol=1e-10).fit(table[["b"]], table.y).predict_proba(table[["b"]])[:, 1]
    assert_allclose(model.predict(table).iloc[:, -1], expected, atol=1e-3)


def test_true_constraint_keeps_the_interaction():
    rng = np.random.default_rng(2)
    a, c = rng.uniform(0, 2, size=(2, 3000))
    table = pd.DataFrame({"a": a, "c": c, "y": 3 * a * c + 0.3 * rng.normal(size=3000)})
    model = foldwise.fit(table, target="y", increasing="a", features="additive")
    assert model.summary["test"]["rmse"]["value"] < 0.34


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "kind"}, '"kind" is categorical'),
        ({"increasing": "absent"}, "absent"),
        ({"increasing": "y"}, '"y" is not a feature'),
        ({"increasing": "a", "decreasing": "a"}, "cannot be both"),
        ({"increasing": "a", "features": "network"}, "cannot guarantee"),
        ({"increasing": "a", "features": "poly:3"}, "cannot guarantee"),
        ({"increasing": "a", "target": "kind"}, "a number or two classes"),
    ],
)
def test_impossible_constraint_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        foldwise.fit(make_table(np.random.default_rng(0), 300, "number"), **{"target": "y", **options})
