"""Least squares and ridge regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from foldwise import _native
from foldwise._base import Outcome
from foldwise._linear_base import Scoring, Training, _LinearRegressor
from foldwise._splits import CrossValidating, Splitter, batches, split_rows
from foldwise._validation import Floats, RandomState, Table, amount, choice, floats, step_limit

_POSITIVE_LIMITS = (10_000, 1e-12)


def _fit_positive(data: Training, intercept: bool, ridge: float) -> tuple[Floats, Outcome]:
    rows = _native.ElasticNetRows(data, intercept, True, _POSITIVE_LIMITS)
    fits = [rows.fit(target, ridge / data.weight(), 0.0) for target in range(data.targets())]
    return np.concatenate([fit[0] for fit in fits]), max((fit[2] for fit in fits), key=lambda outcome: outcome[0])


class LinearRegression(_LinearRegressor):
    """Least squares. Redundant columns get the coefficients of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    positive : bool, default=False
        Whether to allow no negative coefficient.
    tol : float, default=1e-10
        The relative gradient at which conjugate gradients stop. They run only on hundreds of sparse columns.
    copy_X, n_jobs
        Accepted for compatibility. X is never changed, and `set_threads` sets the threads.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The number of independent columns. Absent with `positive` or after conjugate gradients.

    Examples
    --------
    >>> foldwise.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]])
    array([21.])
    """

    _many_targets = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-10,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimises the weighted sum of squared errors."""
        data = self._training(self._fit_features(X), y, sample_weight)
        self._inverse_factor: Floats | None = None
        if self.positive:
            parameters, outcome = _fit_positive(data, self.fit_intercept, 0.0)
        else:
            limits = (10_000, amount("tol", self.tol) ** 2)
            parameters, self._inverse_factor, outcome = _native.least_squares(data, self.fit_intercept, 0.0, limits)
        self._steps(outcome)
        self._store(parameters, data.y, squeeze=False)
        self._singular_count = min(data.x.shape)
        return self

    @property
    def rank_(self) -> int:
        """The number of independent columns of the centred X."""
        return len(self._factor())

    @property
    def singular_(self) -> Floats:
        """The singular values of the centred X."""
        values = 1 / np.linalg.svd(self._factor(), compute_uv=False)[::-1]
        return floats(np.pad(values, (0, self._singular_count - len(values))))

    def _factor(self) -> Floats:
        if self._inverse_factor is None:
            raise AttributeError("rank_ and singular_ are unknown after a positive or an iterative fit")
        return self._inverse_factor

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        return 0.0, self.positive


class Ridge(_LinearRegressor):
    """Least squares plus `alpha` times the sum of the squared coefficients.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    positive : bool, default=False
        Whether to allow no negative coefficient.
    max_iter : int, default=None
    tol : float, default=1e-10
        The limits of conjugate gradients, which run only on hundreds of sparse columns.
    copy_X, solver, random_state
        Accepted for compatibility. Every solver has the same answer.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)

    Examples
    --------
    >>> foldwise.Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    _many_targets = True

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        solver: str = "auto",
        positive: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimises the weighted sum of squared errors plus the penalty."""
        choice("solver", self.solver, ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"))
        data = self._training(self._fit_features(X), y, sample_weight)
        alphas = [amount("alpha", alpha) for alpha in np.ravel(self.alpha)]
        if len(alphas) not in (1, data.targets()):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {data.targets()} targets")
        fits = [self._solve(data.target(index) if alphas[1:] else data, alpha) for index, alpha in enumerate(alphas)]
        self.n_iter_ = np.full(data.targets(), [self._steps(outcome) for _, outcome in fits])
        self._store(np.concatenate([parameters for parameters, _ in fits]), data.y)
        return self

    def _solve(self, data: Training, alpha: float) -> tuple[Floats, Outcome]:
        if self.positive:
            return _fit_positive(data, self.fit_intercept, alpha)
        limits = (10_000 if self.max_iter is None else step_limit(self.max_iter), amount("tol", self.tol) ** 2)
        parameters, _, outcome = _native.least_squares(data, self.fit_intercept, alpha, limits)
        return parameters, outcome

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        return float(np.full(data.targets(), self.alpha)[target]), self.positive


class _Echo(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given in place of X."""

    def predict(self, X: Floats) -> Floats:
        return X


class RidgeCV(CrossValidating, _LinearRegressor):
    """Ridge regression that chooses `alpha` by exact leave-one-out, or by any `cv`.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
    fit_intercept : bool, default=True
    scoring : str or callable, default=None
        None means the negative mean squared error for leave-one-out, and otherwise R².
    cv : int, splitter or iterable, default=None
        None means leave-one-out.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Only for leave-one-out.
    alpha_per_target : bool, default=False
        Whether each target chooses for itself. Only for leave-one-out.
    gcv_mode
        Accepted for compatibility. Every mode has the same answer.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error when left out or, with `scoring`, its prediction.

    Examples
    --------
    >>> print(foldwise.RidgeCV(alphas=[0.1, 1, 10]).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_)
    0.1
    """

    _many_targets = True

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: Splitter = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Self:
        """Scores every alpha, and keeps the best one's fit on all the rows. `groups` goes to the splitter."""
        choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        data = self._training(self._fit_features(X), y, sample_weight)
        alphas = floats([amount("alphas", alpha) for alpha in np.ravel(self.alphas)])
        if not alphas.size or (self.cv is None and not alphas.all()):
            raise ValueError("alphas must hold at least one number and, for leave-one-out, no 0")
        if self.cv is None:
            fits = _native.RidgeFits(data, self.fit_intercept, alphas)
            scores = self._left_out_scores(data, fits, len(alphas))
            best = scores.argmax(axis=1)
            chosen = {index: fits.parameters(index) for index in set(best)}
            parameters = np.array([chosen[index][row] for row, index in enumerate(np.full(data.targets(), best))])
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None")
        else:
            scores = self._split_scores(data, alphas, groups)[None]
            best = scores.argmax(axis=1)
            parameters = _native.least_squares(data, self.fit_intercept, alphas[best[0]], None)[0]
        self.alpha_: Any = alphas[best].squeeze()[()]
        self.best_score_: Any = scores.max(axis=1).squeeze()[()]
        self._store(parameters, data.y)
        return self

    def _left_out_scores(self, data: Training, fits: _native.RidgeFits, alphas: int) -> Floats:
        """Each alpha's score, in one row for all the targets or in a row for each."""
        rows = len(data.y)
        present = np.arange(rows) if data.weights is None else np.flatnonzero(data.weights)
        if len(present) < 2:
            raise ValueError("Leaving a row out needs at least 2 rows with a weight, but there is only 1 sample")
        if self.scoring is None and not self.store_cv_results:
            return self._pooled(-fits.left_out_squares(data).reshape(-1, alphas) / rows)
        kept = data if len(present) == rows else data.take(present)
        errors = fits.left_out_errors(kept).reshape(len(present), -1, alphas)
        if self.scoring is None:
            results = errors**2 * (1 if kept.weights is None else kept.weights[:, None, None])
            scores = self._pooled(-results.sum(axis=0) / rows)
        else:
            results, scorer = kept.y.reshape(len(present), -1, 1) - errors, get_scorer(self.scoring)
            each = [(kept.target(target), results[:, target]) for target in range(kept.targets())]
            parts = each if self.alpha_per_target else [(kept, results.reshape(*kept.y.shape, alphas))]
            scores = floats([[part.score(scorer, _Echo(), of[..., i]) for i in range(alphas)] for part, of in parts])
        if self.store_cv_results:
            self.cv_results_ = np.full((*data.y.shape, alphas), 0.0 if self.scoring is None else np.nan)
            self.cv_results_[present] = results.reshape(*kept.y.shape, alphas)
        return scores

    def _pooled(self, scores: Floats) -> Floats:
        return scores if self.alpha_per_target else floats(scores.mean(axis=0, keepdims=True))

    def _split_scores(self, data: Training, alphas: Floats, groups: ArrayLike | None) -> Floats:
        """Each alpha's mean score over the splits."""
        pairs = split_rows(self.cv, data, groups)
        runs = (_native.RidgeFits.of_splits(*batch, self.fit_intercept, alphas) for batch in batches(data, pairs))
        candidate, scores = Ridge(fit_intercept=self.fit_intercept), []
        candidate.n_features_in_ = self.n_features_in_
        for (_, held_out), (fits, explained) in zip(pairs, (split for run in runs for split in run), strict=True):
            if self.scoring is None:
                scores += explained
                continue
            rows, scorer = data.take(held_out), get_scorer(self.scoring)
            for index, alpha in enumerate(alphas):
                candidate.alpha = float(alpha)
                candidate._store(fits.parameters(index), data.y)
                scores.append(rows.score(scorer, candidate))
        return floats(np.reshape(scores, (len(pairs), -1)).mean(axis=0))

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        return float(np.full(data.targets(), self.alpha_)[target]), False
