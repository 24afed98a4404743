"""The lasso and the elastic net."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from foldwise import _native
from foldwise._linear_base import Training, _LinearRegressor
from foldwise._splits import CrossValidating, Splitter, batches, split_rows
from foldwise._validation import Floats, RandomState, Table, amount, choice, count, floats, step_limit


class _ElasticNetModel(_LinearRegressor):
    max_iter: int
    tol: float
    positive: bool
    selection: str

    @property
    def sparse_coef_(self) -> sparse.csr_matrix:
        """`coef_` as a sparse matrix."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _read(self, data: Training) -> _native.ElasticNetRows:
        choice("selection", self.selection, ("cyclic", "random"))
        limits = (step_limit(self.max_iter), amount("tol", self.tol))
        return _native.ElasticNetRows(data, self.fit_intercept, self.positive, limits)

    def _fit_at(self, rows: _native.ElasticNetRows, data: Training, alpha: float, l1_ratio: float) -> None:
        targets = data.targets()
        parameters, gaps, outcomes = zip(*(rows.fit(target, alpha, l1_ratio) for target in range(targets)), strict=True)
        steps = [max(self._steps(outcome), 1) for outcome in outcomes]
        self.n_iter_: Any = steps if targets > 1 else steps[0]
        self.dual_gap_: Any = np.array(gaps) if targets > 1 else gaps[0]
        self._store(np.concatenate(parameters), data.y)
        self._fitted_penalty = (alpha * (1 - l1_ratio), alpha * l1_ratio > 0 or self.positive)

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        ridge, selected = self._fitted_penalty
        return ridge * data.weight(), selected


class ElasticNet(_ElasticNetModel):
    """Minimises half the mean squared error plus `alpha * (l1_ratio * sum(|w|) + (1 - l1_ratio) / 2 * sum(w^2))`.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    fit_intercept : bool, default=True
    positive : bool, default=False
        Whether to allow no negative coefficient.
    max_iter : int, default=1000
    tol : float, default=1e-9
        The most that one more step on any column may move the fit, relative to the target's deviation.
    precompute, copy_X, warm_start, random_state, selection
        Accepted for compatibility. They only choose a route to the same answer.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_, dual_gap_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int

    Examples
    --------
    >>> foldwise.ElasticNet(alpha=2, l1_ratio=0.5).fit([[-1], [1]], [-4, 4]).coef_
    array([1.5])
    """

    _many_targets = True
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: object = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-9,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True) -> Self:
        """Fits each target. The input is checked whatever `check_input` says, since that costs no extra pass."""
        data = self._training(self._fit_features(X), y, sample_weight)
        self._fit_at(self._read(data), data, amount("alpha", self.alpha), amount("l1_ratio", self.l1_ratio))
        return self


class Lasso(ElasticNet):
    """Minimises half the mean squared error plus `alpha * sum(|w|)`: `ElasticNet` with an `l1_ratio` of 1.

    Examples
    --------
    >>> foldwise.Lasso(alpha=0.5).fit([[-1, 0], [1, 0], [0, -1], [0, 1]], [-4, 4, -0.1, 0.1]).coef_
    array([3., 0.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: object = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-9,
        warm_start: bool = False,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )


class ElasticNetCV(CrossValidating, _ElasticNetModel):
    """An `ElasticNet` that chooses `alpha` and `l1_ratio` by cross-validated mean squared error.

    Parameters
    ----------
    l1_ratio : float or array-like, default=0.5
    alphas : int or array-like, default=100
        The values to try, or how many to spread on a log scale down from the least that uses no column.
    eps : float, default=1e-3
        The ratio of the smallest of those values to the largest.
    cv : int, splitter or iterable, default=None
        None means five folds.
    fit_intercept, positive, max_iter, tol
        As in `ElasticNet`.
    precompute, copy_X, verbose, n_jobs, random_state, selection
        Accepted for compatibility. They do not change the answer.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_alphas, n_splits) or (n_l1_ratios, n_alphas, n_splits)
    coef_, intercept_, dual_gap_, n_iter_
        As in `ElasticNet`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> foldwise.ElasticNetCV(l1_ratio=[0.1, 1.0]).fit(X, 2 * X[:, 0]).l1_ratio_
    1.0
    """

    def __init__(
        self,
        *,
        l1_ratio: ArrayLike = 0.5,
        eps: float = 1e-3,
        alphas: ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: object = "auto",
        max_iter: int = 1000,
        tol: float = 1e-9,
        cv: Splitter = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Self:
        """Scores every candidate, and refits the best on all the rows. `groups` goes to the splitter."""
        data = self._training(self._fit_features(X), y, sample_weight)
        ratios = [amount("l1_ratio", ratio) for ratio in np.ravel(self.l1_ratio)]
        whole, errors = None, []
        for part, splits in batches(data, split_rows(self.cv, data, groups)):
            rows = self._read(part)
            if whole is None:
                whole = rows if part.x is data.x else self._read(data)
                grids = self._grids(whole, ratios)
            paths = [rows.errors(splits, grid, ratio) for grid, ratio in zip(grids, ratios, strict=True)]
            self._steps(max((outcome for _, outcome in paths), key=lambda outcome: outcome[0]))
            errors.append([path for path, _ in paths])
        assert whole is not None
        path = np.concatenate(errors, axis=2)
        if np.isnan(path).any():
            raise ValueError("sample_weight is zero for all the held-out rows of a split")
        ratio, alpha = np.unravel_index(path.mean(axis=2).argmin(), grids.shape)
        self.l1_ratio_, self.alpha_ = ratios[ratio], float(grids[ratio, alpha])
        self.alphas_ = grids if len(ratios) > 1 and isinstance(self.alphas, Integral) else grids[0]
        self.mse_path_ = path.squeeze()
        self._fit_at(whole, data, self.alpha_, self.l1_ratio_)
        return self

    def _grids(self, rows: _native.ElasticNetRows, ratios: list[float]) -> Floats:
        """The descending alphas to try at each l1_ratio."""
        if not isinstance(self.alphas, Integral):
            alphas = sorted((amount("alphas", alpha) for alpha in np.ravel(self.alphas)), reverse=True)
            count("the number of alphas", len(alphas))
            return floats([alphas] * len(ratios))
        if not all(ratios) or not amount("eps", self.eps):
            raise ValueError("A grid of alphas needs eps and l1_ratio above 0: raise them, or pass the alphas to try")
        # With nothing to explain, every alpha gives the same fit.
        largest = rows.largest_strength() or np.finfo(float).resolution
        return floats(np.outer(largest / np.array(ratios), np.geomspace(1, self.eps, count("alphas", self.alphas))))


class LassoCV(ElasticNetCV):
    """A `Lasso` that chooses `alpha` by cross-validation: `ElasticNetCV` with an `l1_ratio` of 1.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> foldwise.LassoCV(cv=5).fit(X, 2 * X[:, 0]).coef_.round(1)
    array([2., 0., 0.])
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: object = "auto",
        max_iter: int = 1000,
        tol: float = 1e-9,
        copy_X: bool = True,
        cv: Splitter = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: RandomState = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            copy_X=copy_X,
            cv=cv,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
