"""Logistic regression, for two classes or more."""

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, log_softmax
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from foldwise import _native
from foldwise._base import Classifier
from foldwise._generalised import ALL_ROWS, _NewtonModel
from foldwise._linear_base import Training
from foldwise._validation import Features, Floats, RandomState, Table, amount, choice, floats

ClassWeight: TypeAlias = Mapping[Any, float] | str | None

_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
_LARGEST_COUNTED_LABEL = 2**16


def _labels(y: ArrayLike) -> NDArray[Any]:
    return y if type(y) is np.ndarray and y.ndim == 1 else np.asarray(column_or_1d(y, warn=True))


def _classes(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels in order. Small whole numbers are counted, which is far quicker than sorting them."""
    if labels.dtype.kind in "biuf" and labels.size and labels.min() >= 0 and labels.max() < _LARGEST_COUNTED_LABEL:
        whole = labels.astype(np.intp, copy=False)
        if labels.dtype.kind != "f" or np.array_equal(whole, labels):
            return np.flatnonzero(np.bincount(whole)).astype(labels.dtype)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return np.unique(labels)


def _inverse(name: str, C: object) -> float:
    if C == 0:
        raise ValueError(f"{name} must be above 0")
    return 0.0 if np.inf == C else 1 / amount(name, C)


class _LogisticModel(Classifier, _NewtonModel):
    _family = "logistic"
    penalty: str | None
    solver: str
    class_weight: ClassWeight
    classes_: NDArray[Any]

    def decision_function(self, X: Table) -> Floats:
        """The log odds of the second of two classes, or else each class's score."""
        scores = self._means(X, "gaussian")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Table) -> NDArray[Any]:
        """The most probable class of each row."""
        indices = _native.linear_classes(self._features(X), self._parameters()).ravel()
        return indices if self.classes_.dtype == indices.dtype and self._counts_up() else self.classes_.take(indices)

    def predict_proba(self, X: Table) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        return self._means(X, "logistic")

    def predict_log_proba(self, X: Table) -> Floats:
        """The logarithms of the probabilities, right even where those would round to 0."""
        scores = self.decision_function(X)
        return floats(log_expit(np.c_[-scores, scores]) if scores.ndim == 1 else log_softmax(scores, axis=1))

    def _counts_up(self) -> bool:
        """Whether each class is its own index."""
        return bool(self.classes_.tolist() == list(range(len(self.classes_))))

    def _unweighted(self, X: Table, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Training:
        """Learns the columns and the classes. The rows lack their class weights."""
        choice("solver", self.solver, _SOLVERS)
        choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet", None))
        X = self._fit_features(X)
        if y is not None:
            y = _labels(y)
            self.classes_ = _classes(y)
            if len(self.classes_) < 2:
                raise ValueError(f"y must hold at least 2 classes, but has only one class: {self.classes_}")
        return super()._training(X, y, sample_weight)

    def _targets(self, y: ArrayLike) -> Floats:
        labels, classes = _labels(y), self.classes_
        counted = labels.dtype.kind in "biu" and self._counts_up()
        if counted and labels.min() >= 0 and labels.max() < len(classes):
            return floats(labels)
        indices = np.searchsorted(classes[:-1], labels)
        if not np.array_equal(classes[indices], labels):
            raise ValueError("y holds a class that the model was not fitted to")
        return floats(indices)

    def _training(self, X: Features, y: ArrayLike | None, sample_weight: ArrayLike | None) -> Training:
        return self._with_class_weights(super()._training(X, y, sample_weight))

    def _with_class_weights(self, data: Training) -> Training:
        if self.class_weight is None:
            return data
        indices, labels = data.y.astype(np.intp), self.classes_.tolist()
        if isinstance(self.class_weight, Mapping):
            if not set(labels) <= set(self.class_weight) and not set(self.class_weight) <= set(labels):
                raise ValueError(f"class_weight names {list(self.class_weight)}, but the classes are {labels}")
            factors = floats([amount("class_weight", self.class_weight.get(label, 1)) for label in labels])
        else:
            choice("class_weight", self.class_weight, ("balanced", None))
            totals = np.bincount(indices, data.weights, len(labels))
            # Weights that are negative or not finite are left for the engine to name.
            sound = np.isfinite(totals).all() & (totals > 0)
            factors = np.divide(totals.mean(), totals, out=np.ones(len(labels)), where=sound)
        return data._replace(weights=factors[indices] * (1 if data.weights is None else data.weights))

    def _l1_ratio(self, given: object) -> float:
        """`penalty` overrules the ratio, unless it is left alone or is the elastic net."""
        fixed = {"l2": 0.0, "l1": 1.0, None: 0.0}
        if self.penalty in fixed:
            return fixed[self.penalty]
        return amount("l1_ratio", 0.0 if given is None and self.penalty == "deprecated" else given)

    def _fit_at(self, data: Training, inverse: float, l1_ratio: float, start: tuple[Floats, Floats] | None) -> int:
        """Fits all the rows with C at `1 / inverse`, and returns the steps taken."""
        parameters, _, (steps,) = self._solve(data, [(ALL_ROWS, _strength(inverse, data.weight()))], l1_ratio, start)
        self._store(parameters[0], inverse, l1_ratio)
        return steps

    def _store(self, parameters: Floats, inverse: float, l1_ratio: float) -> None:
        self.coef_, self.intercept_ = parameters[:, :-1].copy(), parameters[:, -1].copy()
        self._fitted_penalty = (inverse * (1 - l1_ratio), inverse * l1_ratio > 0)

    def _penalty(self, data: Training, target: int) -> tuple[float, bool]:
        return self._fitted_penalty


def _strength(inverse: float, weight: float) -> float:
    """The penalty's weight against the mean loss. Where the weights are unusable, the engine says why."""
    return inverse / weight if weight > 0 else 0.0


class LogisticRegression(_LogisticModel):
    """Minimises `C` times the summed log loss plus `l1_ratio * sum(|w|) + (1 - l1_ratio) / 2 * sum(w^2)`.

    More than two classes get one multinomial model. The intercept is never penalised.

    Parameters
    ----------
    C : float, default=1.0
        Infinity means no penalty.
    l1_ratio : float, default=0.0
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to choose the penalty. It overrules `l1_ratio`, and None overrules `C`.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", default=None
    max_iter : int, default=1000
    tol : float, default=1e-6
        The fit ends once the loss is within a share of `tol**2` of its minimum, whatever the columns' units.
    warm_start : bool, default=False
        Whether to start from the last fit.
    intercept_scaling : float, default=1
        Any other value is refused, since it only tunes liblinear's penalty on the intercept.
    solver, dual, random_state, verbose, n_jobs
        Accepted for compatibility. They do not change the answer.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)

    Examples
    --------
    >>> model = foldwise.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [9]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.5]]).round(3)
    array([[0.5, 0.5]])
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
        solver: str = "lbfgs",
        max_iter: int = 1000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits the model."""
        choice("intercept_scaling", self.intercept_scaling, (1,))
        data = self._with_class_weights(self._unweighted(X, y, sample_weight))
        inverse = 0.0 if self.penalty is None else _inverse("C", self.C)
        start = self._earlier_fit(len(self.classes_) if self.classes_[2:].size else 1) if self.warm_start else None
        self.n_iter_ = np.array([self._fit_at(data, inverse, self._l1_ratio(self.l1_ratio), start)], np.int32)
        return self
