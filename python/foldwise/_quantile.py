"""Linear quantile regression."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, NoReturn, Self

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from foldwise import _native
from foldwise._linear_base import _LinearRegressor
from foldwise._validation import Table, amount, choice, count

_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")
# These options of `scipy.optimize.linprog` select output or an algorithm, or a tolerance that every fit already meets.
_IGNORED_OPTIONS = (
    "disp",
    "presolve",
    "simplex_dual_edge_weight_strategy",
    "dual_feasibility_tolerance",
    "primal_feasibility_tolerance",
    "ipm_optimality_tolerance",
)


class QuantileRegressor(_LinearRegressor):
    """A linear model of a conditional quantile, with an L1 penalty.

    Parameters
    ----------
    quantile : float, default=0.5
        Above 0 and below 1.
    alpha : float, default=1.0
        The weight of the L1 penalty. On standardised features, the default makes every coefficient 0.
    fit_intercept : bool, default=True
    solver : str, default="highs"
        Accepted for compatibility. Every value runs the same interior-point method.
    solver_options : dict, default=None
        `maxiter` limits the iterations per linear program. Tolerances, `disp`, `presolve` and
        `simplex_dual_edge_weight_strategy` have no effect. Other keys, such as `time_limit`, are refused.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int
        The interior-point iterations of all linear programs. It is 0 if the best constant is optimal.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 500, 7, 9]
    >>> foldwise.QuantileRegressor(alpha=0).fit(X, y).predict([[5]]).round(9)
    array([11.])
    """

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.solver_options = solver_options

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimises the weighted mean pinball loss plus `alpha * sum(|w|)`."""
        choice("solver", self.solver, _SOLVERS)
        if not isinstance(self.quantile, Real):
            raise ValueError(f"quantile must be above 0 and below 1, not {self.quantile!r}")
        max_iterations = self._parse_max_iterations()
        data = self._training(self._fit_features(X), y, sample_weight)
        parameters, (self.n_iter_, gap) = _native.fit_quantile_regression(
            data, self.quantile, amount("alpha", self.alpha), self.fit_intercept, max_iterations
        )
        if gap is not None:
            message = (
                f"QuantileRegressor did not converge in {self.n_iter_} iterations (relative duality gap {gap:.2g}). "
                "Raise solver_options['maxiter'], or remove nearly collinear features."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._store(parameters, data.y)
        return self

    def inference(self, *args: object, **kwargs: object) -> NoReturn:
        """Not supported: the pinball loss has no Hessian."""
        raise NotImplementedError("QuantileRegressor does not support inference: the pinball loss has no Hessian")

    def _parse_max_iterations(self) -> int | None:
        """Validates `solver_options`, and returns its `maxiter`."""
        options = {} if self.solver_options is None else self.solver_options
        if not isinstance(options, Mapping):
            raise ValueError(f"solver_options must be a dict or None, not {options!r}")
        for key in options:
            choice("each key of solver_options", key, ("maxiter", *_IGNORED_OPTIONS))
        if options.get("maxiter") is None:
            return None
        return min(count("solver_options['maxiter']", options["maxiter"], least=0), 2**31)
