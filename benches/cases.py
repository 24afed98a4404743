"""The classes that the benchmarks time, and the kinds of input that they time them on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse


@dataclass
class Learner:
    """A class's settings, the kinds of input that it takes beyond plain arrays, and what its peer can finish."""

    settings: dict[str, Any] = field(default_factory=dict)
    takes: tuple[str, ...] = ()
    most_rows: int = 10**9
    most_columns: int = 10**9


LINEAR = ("weighted", "sparse", "one-hot")
SEEDED = {"random_state": 0}
LEARNERS = {
    "LinearRegression": Learner({}, LINEAR),
    "Ridge": Learner({}, LINEAR),
    "RidgeCV": Learner({}, LINEAR),
    "Lasso": Learner({"alpha": 0.01}, LINEAR),
    "ElasticNet": Learner({"alpha": 0.01}, LINEAR),
    "LassoCV": Learner({}, LINEAR, most_rows=10**6),
    "LogisticRegression": Learner({}, (*LINEAR, "many-classes")),
    "LogisticRegressionCV": Learner({"scoring": "neg_log_loss"}, (*LINEAR, "many-classes"), most_rows=20_000),
    "PoissonRegressor": Learner({"alpha": 1e-3}, LINEAR),
    "GammaRegressor": Learner({"alpha": 1e-3}, LINEAR),
    "TweedieRegressor": Learner({"power": 1.5, "alpha": 1e-3}, LINEAR),
    "QuantileRegressor": Learner({"quantile": 0.9, "alpha": 0.01}, LINEAR, most_rows=3000),
    "StandardScaler": Learner({}, ("weighted",)),
    "PolynomialFeatures": Learner({}, ("sparse",), most_rows=10**6, most_columns=100),
    "PCA": Learner({"n_components": 2}, ("sparse", "one-hot")),
    "KMeans": Learner({"n_clusters": 8, **SEEDED}, LINEAR),
    "GaussianMixture": Learner({"n_components": 4, **SEEDED}, most_rows=10**6, most_columns=100),
    "KernelDensity": Learner({}, ("weighted",), most_rows=3000),
    "FastICA": Learner({"n_components": 3, **SEEDED}),
    "DictionaryLearning": Learner({"n_components": 12, "max_iter": 10, **SEEDED}, most_rows=1000),
    "LabelSpreading": Learner({"kernel": "knn"}, most_rows=10_000),
    "IterativeImputer": Learner(SEEDED, most_rows=10_000, most_columns=100),
}
# Rows and columns. An input named after one of these layouts is only for the classes that take it.
INPUTS = {
    "small": (200, 8),
    "narrow": (200_000, 3),
    "wide": (300, 3000),
    "square": (1000, 500),
    "f32": (50_000, 37),
    "broad-f32": (20_000, 784),
    "column-major": (50_000, 37),
    "frame": (50_000, 37),
    "weighted": (50_000, 37),
    "sparse": (30_000, 600),
    "one-hot": (100_000, 330),
    "many-classes": (20_000, 23),
    "large": (5_000_000, 11),
}
LAYOUTS = (*LINEAR, "many-classes")


class Case(NamedTuple):
    """The arguments of one class's methods on one input."""

    learner: str
    x: Any
    y: Any
    weights: dict[str, Any]


def features(kind: str, rows: int, columns: int, rng: np.random.Generator) -> Any:
    if kind == "sparse":
        return scipy.sparse.random(rows, columns, density=0.02, format="csr", random_state=rng)
    if kind == "one-hot":
        levels = columns // 11
        codes = (rng.random((rows, 11)) ** 2 * levels).astype(np.int32) + levels * np.arange(11, dtype=np.int32)
        return scipy.sparse.csr_matrix((np.ones(codes.size), codes.ravel(), 11 * np.arange(rows + 1)), (rows, columns))
    x = rng.standard_normal((rows, columns)) + 0.7 * rng.standard_normal((5, columns))[rng.integers(5, size=rows)]
    return np.asarray(x, np.float32 if "f32" in kind else float, order="F" if kind == "column-major" else "C")


def target(learner: str, x: Any, kind: str, rng: np.random.Generator) -> Any:
    scores = x @ rng.standard_normal((x.shape[1], 30 if kind == "many-classes" else 2))
    scores = (scores - scores.mean(0)) / scores.std()
    if learner.startswith(("Logistic", "Label")):
        classes = (2 * scores + rng.gumbel(size=scores.shape)).argmax(1)
        return np.where(rng.random(len(classes)) < 0.8, -1, classes) if learner == "LabelSpreading" else classes
    if learner == "PoissonRegressor":
        return rng.poisson(np.exp(0.5 * scores[:, 0])).astype(float)
    if learner == "GammaRegressor":
        return rng.gamma(3, np.exp(0.5 * scores[:, 0]) / 3)
    if learner == "TweedieRegressor":
        return rng.gamma(2 * rng.poisson(np.exp(0.25 * scores[:, 0])), np.exp(0.25 * scores[:, 0]))
    return scores[:, 0] + 0.5 * rng.standard_normal(len(scores))


def case(learner: str, kind: str, x: Any) -> Case:
    rng = np.random.default_rng(1)
    y = target(learner, x, kind, rng)
    if learner == "IterativeImputer":
        x = x.copy(order="K")
        x[rng.random(x.shape) < 0.1] = np.nan
    weights = {"sample_weight": rng.uniform(0.5, 2, len(y))} if kind == "weighted" else {}
    return Case(learner, pd.DataFrame(x).add_prefix("x") if kind == "frame" else x, y, weights)


def cases(kind: str, learners: list[str]) -> Iterator[Case]:
    """Each learner's case on this input, with fewer rows where its peer would take minutes."""
    rows, columns = INPUTS[kind]
    whole = features(kind, rows, columns, np.random.default_rng(rows + columns))
    for name in learners:
        learner = LEARNERS[name]
        cut = learner.most_rows < rows
        refused = kind in LAYOUTS and kind not in learner.takes
        # A sparse matrix's size counts only what it stores.
        if refused or whole.size > rows * learner.most_columns or (cut and rows > 10**6):
            continue
        x = whole[: learner.most_rows] if cut else whole
        yield case(name, kind, np.asfortranarray(x) if kind == "column-major" else x)
