"""Logistic regression that chooses its own penalty."""

import copy
import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import get_scorer

from foldwise import _native
from foldwise._linear_base import Scoring, Training, _LinearModel
from foldwise._logistic import ClassWeight, LogisticRegression, _inverse, _LogisticModel, _strength
from foldwise._splits import CrossValidating, Rows, Splitter, batches, split_rows
from foldwise._validation import Floats, RandomState, Table, amount, choice, count, floats


class LogisticRegressionCV(CrossValidating, _LogisticModel):
    """A `LogisticRegression` that chooses `C` and `l1_ratio` by cross-validation. All the fits share their passes.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values to try, or how many to spread on a log scale from 1e-4 to 1e4.
    l1_ratios : array-like, default=None
        None means the L2 penalty.
    cv : int, splitter or iterable, default=None
        None means five stratified folds.
    scoring : str or callable, default="auto"
        "auto" chooses by log loss, while `score` gives the accuracy. None means the accuracy for both.
        In cross-validation, a metric such as "recall" or "f1" treats the last of two classes as positive.
    refit : bool, default=True
        Whether to fit the best candidate on all the rows, rather than average each split's best fit.
    use_legacy_attributes : bool, default=True
        Whether the attributes have the shapes in brackets below.
    penalty, fit_intercept, class_weight, max_iter, tol, intercept_scaling, solver, dual, random_state, verbose, n_jobs
        As in `LogisticRegression`.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `LogisticRegression`.
    Cs_, l1_ratios_ : ndarray
    C_, l1_ratio_ : float
        [Repeated for each row of `coef_`.]
    scores_, n_iter_ : ndarray of shape (n_splits, n_l1_ratios, n_Cs)
        [For each class, (n_splits, n_Cs) or with `l1_ratios` (n_splits, n_Cs, n_l1_ratios); `scores_` is a dict.]
    coefs_paths_ : ndarray of shape (n_splits, n_l1_ratios, n_Cs, len(coef_), n_features + fit_intercept)
        [A dict like `scores_`, with one more axis.]

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> foldwise.LogisticRegressionCV(Cs=[0.01, 1, 100]).fit(X, X[:, 0] > 0).C_
    array([100.])
    """

    def __init__(
        self,
        *,
        Cs: ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        fit_intercept: bool = True,
        cv: Splitter = None,
        dual: bool = False,
        penalty: str | None = "deprecated",
        scoring: Scoring = "auto",
        solver: str = "lbfgs",
        tol: float = 1e-6,
        max_iter: int = 1000,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: RandomState = None,
        use_legacy_attributes: bool = True,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Self:
        """Scores every candidate, and fits the best. `groups` goes to the splitter."""
        choice("intercept_scaling", self.intercept_scaling, (1,))
        choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet"))
        plain = self._unweighted(X, y, sample_weight)
        data, pairs = self._with_class_weights(plain), split_rows(self.cv, plain, groups, classes=True)
        self.Cs_ = (
            np.logspace(-4, 4, count("Cs", self.Cs)) if isinstance(self.Cs, Integral) else floats(self.Cs).ravel()
        )
        given = [None] if self.l1_ratios is None else np.ravel(self.l1_ratios).tolist()
        self.l1_ratios_ = floats([self._l1_ratio(ratio) for ratio in given])
        count("the number of Cs and l1_ratios", self.Cs_.size * self.l1_ratios_.size)

        found = [self._path(data, pairs, ratio) for ratio in self.l1_ratios_]
        paths, losses, steps = (np.stack(part, axis=1) for part in zip(*found, strict=True))
        by_loss = self.scoring in ("auto", "neg_log_loss") and self.class_weight is None
        scores = -losses if by_loss else self._scores(plain, pairs, paths)
        # A split can lack a score, as AUC does on a single class.
        known = scores[~np.isnan(scores).any(axis=(1, 2))]
        if not known.size:
            raise ValueError("No split of cv has a score: its held-out rows have no weight, or scoring gave NaN")
        if self.refit:
            row, column = np.unravel_index(known.sum(axis=0).argmax(), scores.shape[1:])
            C, ratio, near = float(self.Cs_[column]), float(self.l1_ratios_[row]), paths[:, row, column].mean(axis=0)
            self._fit_at(data, _inverse("Cs", C), ratio, (floats(near[:, :-1]), floats(near[:, -1])))
        else:
            rows, columns = np.unravel_index(scores.reshape(len(pairs), -1).argmax(axis=1), scores.shape[1:])
            C, ratio = float(self.Cs_[columns].mean()), float(self.l1_ratios_[rows].mean())
            self._store(paths[np.arange(len(pairs)), rows, columns].mean(axis=0), _inverse("Cs", C), ratio)
        self._publish(C, ratio, scores, paths if self.fit_intercept else paths[..., :-1], steps)
        return self

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score that `scoring` names, or by default the accuracy."""
        if self.scoring in ("auto", "accuracy", None):
            return super().score(X, y, sample_weight)
        scorer = _mean_log_probability if self.scoring == "neg_log_loss" else get_scorer(self.scoring)
        return float(scorer(self, X, y, **({} if sample_weight is None else {"sample_weight": sample_weight})))

    def _path(self, data: Training, pairs: list[tuple[Rows, Rows]], l1_ratio: float) -> list[NDArray[Any]]:
        """For each split and C: the parameters, the held-out mean loss and the steps taken."""
        inverses, runs = [_inverse("Cs", C) for C in self.Cs_], []
        # A score needs fewer digits than coefficients do.
        slack = 1e4 if self.refit and amount("tol", self.tol) < 1e-5 else 1.0
        totals = (data.weight(train) for train, _ in pairs)
        for part, splits in batches(data, pairs):
            weighed = zip(splits, totals, strict=False)
            problems = [(split, _strength(inverse, total)) for split, total in weighed for inverse in inverses]
            runs.append(self._solve(part, problems, l1_ratio, slack=slack))
        parts = (np.concatenate(part) for part in zip(*runs, strict=True))
        return [part.reshape(len(pairs), len(inverses), *part.shape[1:]) for part in parts]

    def _scores(self, data: Training, pairs: list[tuple[Rows, Rows]], paths: Floats) -> Floats:
        scores = np.empty(paths.shape[:3])
        shared_names = ("fit_intercept", "class_weight", "solver", "tol", "max_iter")
        candidate = LogisticRegression(**{name: getattr(self, name) for name in shared_names})
        candidate.classes_, candidate.n_features_in_ = self.classes_, self.n_features_in_
        scorer = (
            _mean_log_probability
            if self.scoring in ("auto", "neg_log_loss")
            else _bind_classes(get_scorer(self.scoring or "accuracy"), self.classes_)
        )
        for split, (_, held_out) in enumerate(pairs):
            rows = data.take(held_out)
            rows = rows._replace(y=self.classes_[rows.y.astype(np.intp)])
            for index in np.ndindex(scores.shape[1:]):
                candidate.l1_ratio = float(self.l1_ratios_[index[0]])
                candidate.C = float(self.Cs_[index[1]])
                candidate._store(paths[split][index], _inverse("Cs", candidate.C), candidate.l1_ratio)
                scores[split][index] = rows.score(scorer, candidate)
        return scores

    def _publish(self, C: float, l1_ratio: float, scores: Floats, paths: Floats, steps: NDArray[Any]) -> None:
        results: tuple[Any, ...] = (C, l1_ratio, scores, paths, steps)
        if self.use_legacy_attributes:
            labels = self.classes_[-len(self.coef_) :]
            scores, paths, steps = (
                part[:, 0] if self.l1_ratios is None else part.swapaxes(1, 2) for part in (scores, paths, steps)
            )
            by_class = {label: paths[..., index, :] for index, label in enumerate(labels)}
            repeated = np.full(len(labels), C), np.full(len(labels), l1_ratio)
            results = (*repeated, dict.fromkeys(labels, scores), by_class, steps[None])
        self.C_, self.l1_ratio_, self.scores_, self.coefs_paths_, self.n_iter_ = results


def _bind_classes(scorer: Any, classes: NDArray[Any]) -> Callable[..., float]:
    """Passes `labels` and `pos_label` to a metric that takes them, unless `scorer` sets them itself.

    A held-out fold can lack a class, and the default `pos_label` of 1 need not be the last class.
    """
    parameters = inspect.signature(scorer._score_func).parameters if hasattr(scorer, "_score_func") else ()
    bound_scorer: Callable[..., float] = scorer
    if "labels" in parameters:
        positive_class = {"pos_label": classes[-1]} if len(classes) == 2 and "pos_label" in parameters else {}
        bound_scorer = copy.copy(scorer)
        vars(bound_scorer)["_kwargs"] = {"labels": classes} | positive_class | scorer._kwargs
    return bound_scorer


def _mean_log_probability(
    model: _LogisticModel, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The negative log loss. Unlike scikit-learn's scorer, it allows held-out rows that lack a class."""
    data = _LinearModel._training(model, model._features(X), y, sample_weight)
    if data.weights is not None and not data.weights.any():
        return np.nan
    return -_native.linear_score(data, model._parameters(), "logistic", explained=False)
