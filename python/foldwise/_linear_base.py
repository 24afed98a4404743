"""What the linear models share: their training rows, predictions and statistics."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import column_or_1d

from foldwise import _native
from foldwise._base import Estimator
from foldwise._inference import Estimates, Inference
from foldwise._validation import Features, Floats, Table, floats, is_numeric, weights

Scoring: TypeAlias = str | Callable[..., float] | None
Family: TypeAlias = str | tuple[float, bool]
"""A family's name, or a Tweedie power and whether the link is log."""


class Training(NamedTuple):
    """Rows as the native module takes them. A class is its index."""

    x: Features
    y: Floats
    weights: Floats | None
    folds: NDArray[np.uint16] | None = None

    def take(self, rows: NDArray[np.intp]) -> "Training":
        """A copy of some rows."""
        return Training(self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows])

    def target(self, index: int) -> "Training":
        """These rows with one of their targets."""
        return self if self.y.ndim == 1 else self._replace(y=floats(self.y[:, index]))

    def targets(self) -> int:
        """The number of targets."""
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    def weight(self, rows: NDArray[np.intp] | slice = slice(None)) -> float:
        """The summed weight of some rows."""
        return float(len(self.y[rows]) if self.weights is None else self.weights[rows].sum())

    def score(self, scorer: Callable[..., float], model: object, x: Features = None) -> float:
        """What a scikit-learn scorer makes of the model on these rows, or on `x` in their place."""
        weighted = {} if self.weights is None else {"sample_weight": self.weights}
        return float(scorer(model, self.x if x is None else x, self.y, **weighted))


class _LinearModel(Estimator):
    """A model whose outputs are `X @ coef_.T + intercept_`."""

    _takes_sparse = True
    _family: Family = "gaussian"
    fit_intercept: bool
    coef_: Floats
    intercept_: Any

    def inference(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, *, level: float = 0.95
    ) -> Inference:
        """Standard errors, confidence intervals, p-values, the log-likelihood, AIC, BIC and GCV.

        X, y and sample_weight must be those that the model was fitted to. `level` is the intervals' coverage.
        """
        data = self._training(self._features(X), y, sample_weight)
        coefficients, intercepts = (part.reshape(data.targets(), -1) for part in self._parameters())
        found = [
            _native.linear_inference(
                data.target(target),
                (coefficients[target], intercepts[target]),
                self._family,
                self.fit_intercept,
                self._penalty(data, target),
                level,
            )
            for target in range(data.targets())
        ]
        terms = np.concatenate([terms for terms, _ in found]).T.reshape(4, -1, self.n_features_in_ + 1)
        figures: dict[str, Any] = {name: np.squeeze([each[name] for _, each in found])[()] for name in found[0][1]}
        return Inference(
            Estimates(self.coef_, *terms[..., 1:].reshape(4, *self.coef_.shape)),
            Estimates(self.intercept_, *terms[..., 0].reshape(4, *np.shape(self.intercept_))),
            **figures,
        )

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        """The L2 penalty's weight against half the summed deviance, and whether the fit also chose its columns."""
        raise NotImplementedError

    def _targets(self, y: ArrayLike) -> Floats:
        """y as the native module takes it."""
        raise NotImplementedError

    def _training(self, X: Features, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Training:
        targets = self._targets(self._required(y))
        if len(targets) != X.shape[0]:
            raise ValueError(f"X and y have inconsistent numbers of samples: {X.shape[0]} and {len(targets)}")
        return Training(X, targets, weights(sample_weight, len(targets)))

    def _parameters(self) -> tuple[Floats, Floats]:
        return np.ascontiguousarray(self.coef_, float), np.ascontiguousarray(self.intercept_, float)

    def _means(self, X: Table, family: Family) -> Floats:
        return _native.linear_means(self._features(X), self._parameters(), family)


class _LinearRegressor(RegressorMixin, _LinearModel):
    _many_targets: ClassVar[bool] = False

    def predict(self, X: Table) -> Floats:
        """The expected target of each row."""
        means = self._means(X, self._family)
        return means[:, 0] if np.ndim(self.coef_) == 1 else means

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of a constant prediction's loss that the model saves: R², or D² for a deviance."""
        data = self._training(self._features(X), y, sample_weight)
        if self._family == "gaussian" and (data.targets() > 1 or np.size(self.intercept_) > 1 or len(data.y) < 2):
            return float(super().score(X, y, sample_weight))
        return _native.linear_score(data, self._parameters(), self._family, explained=True)

    def _targets(self, y: ArrayLike) -> Floats:
        if not is_numeric(y, "fiub"):
            y = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y")
        targets = floats(y)
        return targets if targets.ndim == 1 or self._many_targets else floats(column_or_1d(targets, warn=True))

    def _store(self, parameters: Floats, y: Floats, *, squeeze: bool = True) -> None:
        """Keeps each target's row of coefficients and then an intercept, in the shapes that scikit-learn gives for y.

        With `squeeze`, `coef_` is flat even if the only target came as a column.
        """
        flat = y.ndim == 1 or (squeeze and len(parameters) == 1)
        self.coef_ = parameters[0, :-1].copy() if flat else parameters[:, :-1].copy()
        self.intercept_ = parameters[0, -1] if y.ndim == 1 else parameters[:, -1].copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._many_targets
        return tags
