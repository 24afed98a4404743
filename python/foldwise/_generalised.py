"""Poisson, Gamma and Tweedie regression, and what they share with logistic regression."""

from collections.abc import Sequence
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from foldwise import _native
from foldwise._linear_base import Training, _LinearModel, _LinearRegressor
from foldwise._splits import Folds
from foldwise._validation import Floats, Table, amount, choice, step_limit

ALL_ROWS: Folds = ([0], [])


class _NewtonModel(_LinearModel):
    max_iter: int
    tol: float

    def _solve(
        self,
        data: Training,
        problems: Sequence[tuple[Folds, float]],
        l1_ratio: float = 0.0,
        start: tuple[Floats, Floats] | None = None,
        slack: float = 1.0,
    ) -> tuple[Floats, Floats, list[int]]:
        """For each split and strength: the parameters, the held-out mean loss and the steps taken.

        `slack` multiplies the gap that the fits may leave.
        """
        family = (self._family, len(getattr(self, "classes_", ())))
        limits = (step_limit(self.max_iter, least=0), slack * amount("tol", self.tol) ** 2)
        parameters, losses, outcomes = _native.generalised_linear(
            data, family, problems, l1_ratio, self.fit_intercept, limits, start
        )
        self._steps(max(outcomes, key=lambda outcome: outcome[1] or 0))
        return parameters, losses, [max(steps, 1) for steps, _ in outcomes]

    def _earlier_fit(self, outputs: int) -> tuple[Floats, Floats] | None:
        """The last fit, if there is one of the right shape."""
        fits = np.atleast_2d(getattr(self, "coef_", ())).shape == (outputs, self.n_features_in_)
        return self._parameters() if fits else None


class _DevianceRegressor(_LinearRegressor, _NewtonModel):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimises half the weighted mean deviance plus `alpha / 2 * sum(w^2)`."""
        choice("solver", self.solver, ("lbfgs", "newton-cholesky"))
        data = self._training(self._fit_features(X), y, sample_weight)
        start = self._earlier_fit(1) if self.warm_start else None
        parameters, _, (self.n_iter_,) = self._solve(data, [(ALL_ROWS, amount("alpha", self.alpha))], start=start)
        self._store(parameters[0], data.y)
        return self

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        return self.alpha * data.weight(), False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class PoissonRegressor(_DevianceRegressor):
    """A log-linear model of counts or rates, which must be 0 or more.

    Parameters
    ----------
    alpha : float, default=1.0
        The weight of the L2 penalty.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
    tol : float, default=1e-6
        The fit ends once the loss is within a share of `tol**2` of its minimum, whatever the columns' units.
    warm_start : bool, default=False
        Whether to start from the last fit.
    solver, verbose
        Accepted for compatibility. They do not change the answer.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int

    Examples
    --------
    >>> foldwise.PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 9]).predict([[3]]).round(3)
    array([27.])
    """

    _family = "poisson"


class GammaRegressor(_DevianceRegressor):
    """A log-linear model of positive amounts. Its parameters and attributes are those of `PoissonRegressor`.

    Examples
    --------
    >>> foldwise.GammaRegressor(alpha=0).fit([[0], [1], [2]], [0.5, 1.0, 2.0]).predict([[3]]).round(3)
    array([4.])
    """

    _family = "gamma"


class TweedieRegressor(_DevianceRegressor):
    """A generalised linear model whose variance is proportional to the mean raised to `power`.

    Its other parameters and its attributes are those of `PoissonRegressor`.

    Parameters
    ----------
    power : float, default=0.0
        Any finite number: 0 is normal, 1 Poisson, between 1 and 2 compound Poisson-Gamma, 2 Gamma and 3 inverse
        Gaussian. Targets must be at least 0 for a positive power, and above 0 for a power of at least 2.
    link : {"auto", "identity", "log"}, default="auto"
        "auto" is log for a positive power, and otherwise identity. Under the identity link with a power other than 0,
        the predictions for the training rows stay positive.

    Examples
    --------
    >>> foldwise.TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 2, 0, 6]).predict([[2]]).round(3)
    array([9.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int = 1000,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            alpha=alpha,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
        )
        self.power = power
        self.link = link

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimises half the weighted mean deviance plus `alpha / 2 * sum(w^2)`."""
        choice("link", self.link, ("auto", "identity", "log"))
        if not isinstance(self.power, Real) or not np.isfinite(self.power):
            raise ValueError(f"power must be a finite number, not {self.power!r}")
        has_log_link = self.link == "log" or (self.link == "auto" and bool(self.power > 0))
        # Storing the family keeps a later `set_params` from changing what the coefficients mean.
        self._family = (float(self.power), has_log_link)
        return super().fit(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.power, Real) and bool(self.power > 0)
        return tags
