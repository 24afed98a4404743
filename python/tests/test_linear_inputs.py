import itertools
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import foldwise

MODELS = [
    foldwise.LinearRegression(),
    foldwise.Ridge(),
    foldwise.RidgeCV(),
    foldwise.Lasso(0.01),
    foldwise.ElasticNetCV(alphas=3, cv=2),
    foldwise.LogisticRegression(),
    foldwise.LogisticRegression(l1_ratio=1),
    foldwise.LogisticRegressionCV(Cs=2, cv=2),
    foldwise.PoissonRegressor(),
    foldwise.GammaRegressor(),
    foldwise.TweedieRegressor(power=1.5),
]
SHAPES = [(40, 3), (12, 150)]


def problem(rows, width):
    return np.random.default_rng(0).normal(size=(rows, width)).round(2), 1.0 + np.arange(rows) % 2


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_kind_of_table_gives_the_same_fit(model, shape):
    X, y = problem(*shape)
    expected = clone(model).fit(X, y).coef_
    kinds = [pd.DataFrame, pl.DataFrame, sparse.coo_array, sparse.lil_matrix, np.ndarray.tolist, np.float32]
    for table in [kind(X) for kind in kinds] + [X.astype(">f8"), X.repeat(2, axis=0)[::2]]:
        assert_allclose(clone(model).fit(table, pd.Series(y)).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_refusals_name_the_argument_and_the_place(model, shape, layout):
    X, y = problem(*shape)
    spoiled, weights = X.copy(), np.ones(len(y))
    spoiled[5, 2], weights[4] = np.nan, -1
    with pytest.raises(ValueError, match="X contains NaN at row 5, column 2"):
        clone(model).fit(layout(spoiled), y)
    with pytest.raises(ValueError, match="X contains NaN at row 5, column 2"):
        clone(model).fit(X, y).predict(layout(spoiled))
    with pytest.raises(ValueError, match=r"sample_weight is negative \(-1\) at row 4"):
        clone(model).fit(layout(X), y, weights)
    with pytest.raises(ValueError, match="sample_weight is zero"):
        clone(model).fit(layout(X), y, 0 * weights)
    with pytest.raises(ValueError, match="X and y have inconsistent"):
        clone(model).fit(layout(X), np.r_[y, y])
    with pytest.raises(ValueError, match="too large"):
        clone(model).fit(layout(1e200 * X), y)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_constant_columns_leave_a_constant_prediction(model):
    for rows, width, value, layout in itertools.product([4, 30], [1, 2, 150], [0, 0.1], [np.array, sparse.csr_array]):
        X, y = layout(np.full((rows, width), value, float)), problem(rows, width)[1]
        fitted = clone(model).fit(X, y)
        assert_allclose(fitted.coef_, 0, atol=1e-9)
        assert_allclose(fitted.predict_proba(X) @ [1, 2] if hasattr(fitted, "classes_") else fitted.predict(X), 1.5)
        assert_allclose(fitted.inference(X, y).degrees_of_freedom, 1, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (foldwise.Ridge(-1), "alpha"),
        (foldwise.Ridge(solver="fast"), "solver"),
        (foldwise.RidgeCV([0, 1]), "alphas"),
        (foldwise.ElasticNet(l1_ratio=2), "l1_ratio"),
        (foldwise.ElasticNetCV(l1_ratio=0), "l1_ratio"),
        (foldwise.LogisticRegression(C=0), "C"),
        (foldwise.LogisticRegression(intercept_scaling=9), "intercept_scaling"),
        (foldwise.LogisticRegression(class_weight={7: 2}), "class_weight"),
        (foldwise.PoissonRegressor(max_iter=0.5), "max_iter"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(*problem(40, 3))


def test_a_pipeline_of_frames_in_a_grid_search():
    X = pd.DataFrame(problem(200, 2)[0], columns=["age", "dose"])
    steps = make_pipeline(foldwise.PolynomialFeatures(), foldwise.StandardScaler(), foldwise.LogisticRegression())
    search = GridSearchCV(steps.set_output(transform="pandas"), {"polynomialfeatures__degree": [1, 2]})
    best = search.fit(X, X["age"] * X["dose"] > 0).best_estimator_[-1]
    assert best.feature_names_in_[best.coef_.argmax()] == "age dose"


def output_of(script):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.split()


def test_importing_loads_no_scikit_learn():
    assert output_of("import sys, foldwise; print('sklearn' in sys.modules)") == ["False"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_tall_fit_copies_nothing():
    script = """
        import numpy as np, foldwise
        def peak():
            return 1024 * int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
        foldwise.set_threads(2)
        X = np.random.default_rng(0).random((200_000, 60))
        y = 1.0 + (X[:, 0] + X[::-1, 1] > 1)
        names = "LinearRegression RidgeCV Lasso LogisticRegression GammaRegressor StandardScaler"
        models = [getattr(foldwise, name)().fit(X[:3000], y[:3000]) for name in names.split()]
        before = peak()
        [model.fit(X, y) for model in models]
        print((peak() - before) / X.nbytes)
    """
    assert float(output_of(script)[0]) < 0.15


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX timer")
def test_a_signal_interrupts_a_fit():
    script = """
        import signal, numpy as np, foldwise
        rng, model = np.random.default_rng(0), foldwise.LogisticRegression(C=1e6, l1_ratio=1, tol=0, max_iter=10**6)
        X, y = rng.normal(size=(4000, 400)), rng.integers(0, 30, 4000)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            model.fit(X, y)
        except KeyboardInterrupt:
            print(hasattr(model, "coef_"), model.fit([[0], [1]], [0, 1]).predict([[1]])[0])
    """
    assert output_of(script) == ["False", "1"]


def test_the_thread_count_changes_no_bit():
    fits = []
    for threads in (1, 3, None):
        foldwise.set_threads(threads)
        tables = [problem(20_000, 6), problem(270, 400)]
        fits.append([clone(model).fit(*table).coef_.tobytes() for model in MODELS for table in tables])
    assert fits[0] == fits[1] == fits[2]
