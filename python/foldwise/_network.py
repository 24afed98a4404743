"""Multilayer perceptrons."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import is_multilabel
from sklearn.utils.validation import column_or_1d

from foldwise._logistic import _classes, _labels
from foldwise._network_base import _Perceptron
from foldwise._validation import Floats, RandomState, Table, choice, floats

_OUT_ACTIVATIONS = {"squared_error": "identity", "poisson": "exp"}


class MLPRegressor(RegressorMixin, _Perceptron):
    """A multilayer perceptron for one or more targets, trained in float32. Scale the features first.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half the Poisson deviance under a log link. It is summed over the targets.
    hidden_layer_sizes : int or sequence of int, default=(100,)
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
    alpha : float, default=0.0001
        A batch's summed loss is penalised by `alpha / 2` times the sum of the squared weights.
    batch_size : int or "auto", default="auto"
        "auto" is 200. "lbfgs" always uses all rows.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd". "invscaling" divides the rate by `(t_ + 1) ** power_t`. "adaptive" divides it by 5 where training
        would otherwise stop.
    learning_rate_init : float, default=0.001
    power_t : float, default=0.5
    max_iter : int, default=200
        The maximum number of epochs, or of L-BFGS iterations.
    shuffle : bool, default=True
        With shuffling and more than ten batches, `fit` returns a moving average of the weights over about the last
        tenth of an epoch, which is less noisy than the last step's.
    random_state : int, RandomState or None, default=None
    tol : float, default=1e-4
    n_iter_no_change : int or inf, default=10
        Training stops once more than this many consecutive epochs have improved the loss, or with `early_stopping`
        the validation score, by less than `tol`. For "lbfgs", `tol` bounds the gradient instead.
    warm_start : bool, default=False
        Whether `fit` starts from the current weights.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
        For "sgd".
    early_stopping : bool, default=False
        Whether to hold out `validation_fraction` of the rows, and keep the epoch with their best `score`. Not for
        "lbfgs".
    validation_fraction : float, default=0.1
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        For "adam".
    max_fun : int, default=15000
        The maximum number of loss evaluations for "lbfgs".
    verbose
        Accepted for compatibility.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (n_inputs, n_outputs)
    intercepts_ : list of ndarray of shape (n_outputs,)
    loss_ : float
    loss_curve_ : list of float
        The training loss of each epoch, with the penalty.
    best_loss_ : float or None
        None with `early_stopping`.
    validation_scores_ : list of float or None
    best_validation_score_ : float or None
        None without `early_stopping`.
    n_iter_, n_layers_, n_outputs_ : int
    t_ : int
        The training rows visited, summed over the epochs.
    out_activation_ : str

    Examples
    --------
    >>> X = np.linspace(-1, 1, 100)[:, None]
    >>> foldwise.MLPRegressor(solver="lbfgs", random_state=0).fit(X, abs(X[:, 0])).predict([[-0.5]]).round(1)
    array([0.5])
    """

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: int | Iterable[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomState = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self.loss = loss
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun

    @available_if(_Perceptron._check_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Runs one epoch on these rows, continuing from the current weights and optimizer state."""
        return self._fit(X, y, sample_weight, is_incremental=True)

    def predict(self, X: Table) -> Floats:
        """The expected target of each row, with one column per target if there are several."""
        predictions = self._predict_outputs(X, is_raw=False)
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def _encode_targets(self, y: ArrayLike, classes: ArrayLike | None, *, is_first_fit: bool) -> Floats:
        choice("loss", self.loss, _OUT_ACTIVATIONS)
        targets = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y")
        if targets.shape[1:] == (1,):
            targets = column_or_1d(targets, warn=True)
        targets = floats(targets).reshape(len(targets), -1)
        if is_first_fit:
            self.out_activation_ = _OUT_ACTIVATIONS[self.loss]
            self.n_outputs_ = targets.shape[1]
        elif self.out_activation_ != _OUT_ACTIVATIONS[self.loss]:
            raise ValueError(f"loss is {self.loss!r}, but the network was fitted with another loss")
        elif targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} targets, but the fitted network has {self.n_outputs_}")
        return targets

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


class MLPClassifier(ClassifierMixin, _Perceptron):
    """A multilayer perceptron that minimises the log loss, trained in float32. Scale the features first.

    y holds one class per row, or is an indicator matrix with one column per label.

    Parameters
    ----------
    Those of `MLPRegressor`, except `loss`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        And the attributes of `MLPRegressor`.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> foldwise.MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).predict(X).tolist()
    ['even', 'odd', 'odd', 'even']
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        hidden_layer_sizes: int | Iterable[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomState = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun

    @available_if(_Perceptron._check_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """Runs one epoch on these rows, continuing from the current weights and optimizer state.

        The first call needs `classes`: all that any call's y will hold.
        """
        if classes is None and not hasattr(self, "coefs_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._fit(X, y, sample_weight, classes, is_incremental=True)

    def predict(self, X: Table) -> NDArray[Any]:
        """The most probable class of each row, or an indicator matrix of the labels with a probability above 0.5."""
        raw_predictions = self._predict_outputs(X, is_raw=True)
        if self.out_activation_ == "softmax":
            return np.asarray(self.classes_[raw_predictions.argmax(axis=1)])
        indicators = (raw_predictions > 0).astype(np.int64)
        return self.classes_[indicators[:, 0]] if self.n_outputs_ == 1 else indicators

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each class or label, in the order of `classes_`."""
        if getattr(self, "out_activation_", None) == "softmax":
            return self._predict_outputs(X, is_raw=False)
        return floats(expit(self._predict_log_odds(X)))

    def predict_log_proba(self, X: Table) -> Floats:
        """The logarithms of the probabilities, finite even where those round to 0."""
        if getattr(self, "out_activation_", None) == "softmax":
            return floats(log_softmax(self._predict_outputs(X, is_raw=True), axis=1))
        return floats(log_expit(self._predict_log_odds(X)))

    def _predict_log_odds(self, X: Table) -> Floats:
        """The log odds of each label, or of each of two classes."""
        log_odds = self._predict_outputs(X, is_raw=True)
        return np.hstack([-log_odds, log_odds]) if self.n_outputs_ == 1 else log_odds

    def _encode_targets(self, y: Any, classes: ArrayLike | None, *, is_first_fit: bool) -> Floats:
        y = y.toarray() if issparse(y) else np.asarray(y)
        has_indicators = y.ndim == 2 and is_multilabel(y)
        if has_indicators and not np.isin(y, (0, 1)).all():
            raise ValueError(f"A y with several columns must hold only 0 and 1, not {np.unique(y)}")
        labels = y if has_indicators else _labels(y)
        present_classes = np.arange(y.shape[1]) if has_indicators else _classes(labels)
        declared_classes = None if classes is None or has_indicators else _classes(_labels(classes))
        if is_first_fit:
            self._set_classes(present_classes if declared_classes is None else declared_classes, has_indicators)
        if declared_classes is not None and not np.array_equal(declared_classes, self.classes_):
            raise ValueError(f"classes is {declared_classes}, but the fitted network has {self.classes_}")
        if has_indicators != (self.out_activation_ == "logistic" and self.n_outputs_ > 1):
            raise ValueError("y must be an indicator matrix if and only if the network was fitted to one")
        if has_indicators:
            if y.shape[1] != self.n_outputs_:
                raise ValueError(f"y has {y.shape[1]} labels, but the fitted network has {self.n_outputs_}")
            return floats(y)
        if not set(present_classes.tolist()) <= set(self.classes_.tolist()):
            raise ValueError(f"y has the classes {present_classes}, but classes_ is {self.classes_}")
        return floats(np.searchsorted(self.classes_, labels))[:, None]

    def _set_classes(self, classes: NDArray[Any], has_indicators: bool) -> None:
        if len(classes) < 2:
            raise ValueError(f"y must hold at least 2 classes, but has only one class: {classes}")
        self.classes_ = classes
        self.out_activation_ = "logistic" if has_indicators or len(classes) == 2 else "softmax"
        self.n_outputs_ = 1 if len(classes) == 2 and not has_indicators else len(classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
