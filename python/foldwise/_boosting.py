"""Histogram-based gradient-boosted trees."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import column_or_1d

from foldwise import _native
from foldwise._base import Classifier
from foldwise._boosting_base import Dataset, _BaseBoosting
from foldwise._logistic import ClassWeight, _classes, _labels
from foldwise._validation import Floats, RandomState, Table, amount, choice, floats


class HistGradientBoostingRegressor(RegressorMixin, _BaseBoosting):
    """Gradient-boosted regression trees, with missing values and categorical features.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"}, default="squared_error"
        The last three use the log link.
    quantile : float or None, default=None
        For `loss="quantile"`, between 0 and 1.
    power : float, default=1.5
        For `loss="tweedie"`, the exponent of the mean in the variance.
    learning_rate : float, default=0.1
    max_iter : int, default=100
    max_leaf_nodes : int or None, default=31
    max_depth : int or None, default=None
    min_samples_leaf : int, default=20
        Counts the rows of positive weight.
    l2_regularization : float, default=0.0
    max_features, max_features_per_tree : float, default=1.0
        The fraction of a tree's features that each node draws, and of all features that each tree draws.
    subsample : float, default=1.0
        The probability that a row trains an iteration's trees.
    max_bins : int, default=255
        The most bins or levels of a feature, from 2 to 255. Missing values have one more.
    categorical_features : "from_dtype", None, or a mask, indices or names, default="from_dtype"
        A level that training did not see counts as missing.
    monotonic_cst : array of -1, 0 and 1, or a dict by column name, default=None
    interaction_cst : "pairwise", "no_interactions" or groups of indices, default=None
    warm_start : bool, default=False
        Whether `fit` adds iterations to the fitted trees, up to `max_iter`.
    early_stopping : "auto" or bool, default="auto"
        "auto" enables it above 10,000 rows, or with `X_val`.
    scoring : str, callable or None, default="loss"
    validation_fraction : float, int or None, default=0.1
        None monitors the training rows.
    n_iter_no_change : int, default=10
    tol : float, default=1e-7
    verbose : int, default=0
        Accepted for compatibility. It prints nothing.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    n_iter_, n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray
        With early stopping, the score before the first iteration and after each. For `scoring="loss"` it is the
        negative mean loss.
    is_categorical_ : ndarray of shape (n_features,) or None

    Examples
    --------
    >>> X = np.arange(100.0)[:, None]
    >>> model = foldwise.HistGradientBoostingRegressor().fit(X, np.where(X[:, 0] < 50, 1, 3))
    >>> model.predict([[10], [90]]).round(3)
    array([1., 3.])
    >>> model.predict_contributions([[90]]).round(3)
    array([[1., 2.]])
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        power: float = 1.5,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_features_per_tree: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: ArrayLike | str | None = "from_dtype",
        monotonic_cst: ArrayLike | Mapping[str, int] | None = None,
        interaction_cst: Sequence[Collection[int]] | str | None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.subsample = subsample
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def predict(self, X: Table, *, offset: ArrayLike | None = None) -> Floats:
        """Each row's mean or quantile. `offset` is added on the link scale."""
        return _native.apply_inverse_link(self._predict_raw(X, offset), self._loss)[:, 0]

    def staged_predict(self, X: Table, *, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yields the predictions after each iteration."""
        for raw_predictions in self._iter_raw_predictions(X, offset):
            yield _native.apply_inverse_link(raw_predictions, self._loss)[:, 0]

    def _encode_targets(self, y: ArrayLike) -> Floats:
        y = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y")
        return floats(column_or_1d(y, warn=True))

    def _get_loss(self) -> tuple[str, float]:
        choice("loss", self.loss, ("squared_error", "absolute_error", "quantile", "poisson", "gamma", "tweedie"))
        if self.loss == "quantile":
            return self.loss, amount("quantile", self.quantile)
        return self.loss, amount("power", self.power) if self.loss == "tweedie" else 0.0


class HistGradientBoostingClassifier(Classifier, _BaseBoosting):
    """Gradient-boosted trees under the log loss. The other parameters and attributes are the regressor's.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
    class_weight : dict, "balanced" or None, default=None
        Multiplies `sample_weight`. A dict's keys are the classes.
    multi_strategy : {"one_output_per_tree", "multi_output_tree"}, default="one_output_per_tree"
        For over two classes: one tree per class and iteration, or one tree whose leaves hold a value per class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> X = np.arange(100.0)[:, None]
    >>> model = foldwise.HistGradientBoostingClassifier().fit(X, np.where(X[:, 0] < 50, "low", "high"))
    >>> model.predict([[10], [90]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_features_per_tree: float = 1.0,
        subsample: float = 1.0,
        max_bins: int = 255,
        categorical_features: ArrayLike | str | None = "from_dtype",
        monotonic_cst: ArrayLike | Mapping[str, int] | None = None,
        interaction_cst: Sequence[Collection[int]] | str | None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomState = None,
        class_weight: ClassWeight = None,
        multi_strategy: str = "one_output_per_tree",
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_features_per_tree = max_features_per_tree
        self.subsample = subsample
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight
        self.multi_strategy = multi_strategy

    def predict(self, X: Table, *, offset: ArrayLike | None = None) -> NDArray[Any]:
        """The most probable class of each row. `offset` is added to `decision_function`."""
        return self._select_classes(self._predict_raw(X, offset))

    def predict_proba(self, X: Table, *, offset: ArrayLike | None = None) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        return _native.apply_inverse_link(self._predict_raw(X, offset), self._loss)

    def decision_function(self, X: Table, *, offset: ArrayLike | None = None) -> Floats:
        """The log odds of the second of two classes, or else each class's raw prediction."""
        return _squeeze_outputs(self._predict_raw(X, offset))

    def staged_predict(self, X: Table, *, offset: ArrayLike | None = None) -> Iterator[NDArray[Any]]:
        """Yields `predict` after each iteration."""
        yield from map(self._select_classes, self._iter_raw_predictions(X, offset))

    def staged_predict_proba(self, X: Table, *, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yields `predict_proba` after each iteration."""
        for raw_predictions in self._iter_raw_predictions(X, offset):
            yield _native.apply_inverse_link(raw_predictions, self._loss)

    def staged_decision_function(self, X: Table, *, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yields `decision_function` after each iteration."""
        yield from map(_squeeze_outputs, self._iter_raw_predictions(X, offset))

    def _select_classes(self, raw_predictions: Floats) -> NDArray[Any]:
        indices = raw_predictions[:, 0] > 0 if self._output_count == 1 else raw_predictions.argmax(axis=1)
        return self._decode_targets(indices)

    def _fit_targets(self, y: ArrayLike) -> None:
        self.classes_ = _classes(_labels(y))
        if len(self.classes_) < 2:
            raise ValueError(f"y must hold at least 2 classes, but has only one class: {self.classes_}")
        self._output_count = 1 if len(self.classes_) == 2 else len(self.classes_)

    def _encode_targets(self, y: ArrayLike) -> Floats:
        labels = _labels(y)
        indices = np.searchsorted(self.classes_[:-1], labels)
        if (is_unknown := self.classes_[indices] != labels).any():
            raise ValueError(f"y or y_val has the class {labels[is_unknown][0]}, but classes_ is {self.classes_}")
        return floats(indices)

    def _decode_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        return self.classes_.take(targets.astype(np.intp, copy=False))

    def _get_loss(self) -> tuple[str, float]:
        choice("loss", self.loss, ("log_loss",))
        return self.loss, len(self.classes_)

    def _apply_class_weights(self, data: Dataset) -> Floats | None:
        if self.class_weight is None:
            return data.weights
        factors = floats(compute_sample_weight(self.class_weight, self._decode_targets(data.targets)))
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must hold finite numbers of at least 0, not {self.class_weight!r}")
        return factors if data.weights is None else factors * data.weights


def _squeeze_outputs(raw_predictions: Floats) -> Floats:
    return raw_predictions[:, 0] if raw_predictions.shape[1] == 1 else raw_predictions
