"""What `MLPRegressor` and `MLPClassifier` share: their settings, training and fitted attributes."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from foldwise import _native
from foldwise._base import Estimator
from foldwise._validation import Floats, RandomState, Table, amount, choice, count, floats, seed, step_limit
from foldwise._validation import weights as check_weights

_AUTO_BATCH_SIZE = 200
# Long enough to remove most of the last batches' noise, and too short to lag behind training.
_AVERAGING_EPOCHS = 0.1
_LBFGS_LIMIT_REACHED = 1


class _Perceptron(Estimator):
    _takes_sparse = True
    hidden_layer_sizes: int | Iterable[int]
    activation: str
    solver: str
    alpha: float
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    random_state: RandomState
    tol: float
    warm_start: bool
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: float
    max_fun: int

    coefs_: list[Floats]
    intercepts_: list[Floats]
    out_activation_: str
    n_outputs_: int

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains the network, from random weights or with `warm_start` from the current ones."""
        return self._fit(X, y, sample_weight, is_incremental=False)

    def _encode_targets(self, y: ArrayLike, classes: ArrayLike | None, *, is_first_fit: bool) -> Floats:
        """y with one column per target. Sets `out_activation_` and `n_outputs_` in the first fit."""
        raise NotImplementedError

    def _check_partial_fit(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'")
        return True

    def _fit(
        self,
        X: Table,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None = None,
        *,
        is_incremental: bool,
    ) -> Self:
        if is_incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_first_fit = not (hasattr(self, "coefs_") and (is_incremental or self.warm_start))
        if is_first_fit:
            # A failed fit must not leave the previous weights beside the new columns and classes.
            for name in [name for name in vars(self) if name.endswith("_") or name == "_optimizer_states"]:
                delattr(self, name)
        X = self._fit_features(X) if is_first_fit else self._features(X)
        targets = self._encode_targets(self._required(y), classes, is_first_fit=is_first_fit)
        if len(targets) != X.shape[0]:
            raise ValueError(f"X and y have inconsistent numbers of samples: {X.shape[0]} and {len(targets)}")
        settings = self._build_settings(len(targets))
        if is_incremental:
            settings.update(max_iter=1, averaging_epochs=None)
        if not is_first_fit and settings["hidden_layer_sizes"] != (sizes := [len(b) for b in self.intercepts_[:-1]]):
            raise ValueError(f"hidden_layer_sizes is {self.hidden_layer_sizes}, but the fitted network has {sizes}")

        weights = self._split_weights(check_weights(sample_weight, len(targets)), targets, settings["seed"])
        start = None if is_first_fit else self._get_coefficients()
        trainer = _native.NetworkTrainer(X, targets, weights, self._get_architecture(), settings, start)
        if self.solver == "lbfgs":
            has_converged = self._run_lbfgs(trainer)
        else:
            row_count = len(targets) if weights[0] is None else int(np.count_nonzero(weights[0]))
            has_converged = self._run_epochs(trainer, row_count, is_incremental=is_incremental)

        self._centers = trainer.export_coefficients()
        self.coefs_ = self._centers.pop("coefs")
        self.intercepts_ = self._centers.pop("intercepts")
        self.n_layers_ = len(self.coefs_) + 1
        if not has_converged and not is_incremental:
            message = f"{type(self).__name__} did not converge in {self.n_iter_} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _build_settings(self, row_count: int) -> dict[str, Any]:
        choice("activation", self.activation, ("identity", "logistic", "tanh", "relu"))
        choice("solver", self.solver, ("lbfgs", "sgd", "adam"))
        choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
        sizes = self.hidden_layer_sizes if isinstance(self.hidden_layer_sizes, Iterable) else [self.hidden_layer_sizes]
        batch_size = _AUTO_BATCH_SIZE if self.batch_size == "auto" else count("batch_size", self.batch_size)
        max_stale_epoch_count = self.max_iter if self.n_iter_no_change == np.inf else self.n_iter_no_change
        names = ("alpha", "learning_rate_init", "power_t", "tol", "momentum", "beta_1", "beta_2", "epsilon")
        numbers = {name: amount(name, getattr(self, name)) for name in names}
        if not numbers["learning_rate_init"]:
            raise ValueError("learning_rate_init must be above 0")
        return numbers | {
            "hidden_layer_sizes": [min(count("each of hidden_layer_sizes", size), 2**31) for size in sizes],
            "solver": self.solver,
            "batch_size": row_count if self.solver == "lbfgs" else min(batch_size, row_count),
            "learning_rate": self.learning_rate,
            "max_iter": step_limit(self.max_iter),
            "averaging_epochs": _AVERAGING_EPOCHS if self.shuffle else None,
            "shuffle": bool(self.shuffle),
            "nesterovs_momentum": bool(self.nesterovs_momentum),
            "n_iter_no_change": min(count("n_iter_no_change", max_stale_epoch_count), 2**31),
            "seed": seed(self.random_state) % 2**64,
        }

    def _split_weights(self, weights: Floats | None, targets: Floats, random_seed: int) -> list[Floats | None]:
        """The rows' weights in training and in validation, where 0 excludes a row. This avoids copying X."""
        if not self.early_stopping or self.solver == "lbfgs":
            return [weights, None]
        weights = np.ones(len(targets)) if weights is None else weights
        rows = np.flatnonzero(weights)
        if not rows.size:
            raise ValueError("sample_weight is zero for all rows")
        fraction = amount("validation_fraction", self.validation_fraction)
        if not 1 < fraction * len(rows) <= len(rows) - 1:
            raise ValueError(
                f"validation_fraction={fraction} of {len(rows)} samples must leave at least 2 for validation and 1 "
                "for training"
            )
        strata = targets[rows] if is_classifier(self) and self.n_outputs_ == 1 else None
        parts = train_test_split(rows, test_size=fraction, stratify=strata, random_state=random_seed % 2**32)
        return [floats(np.bincount(part, weights[part], len(weights))) for part in parts]

    def _run_epochs(self, trainer: _native.NetworkTrainer, row_count: int, *, is_incremental: bool) -> bool:
        """Trains by Adam or SGD, and returns whether training converged."""
        state = getattr(self, "_optimizer_states", {}).get(self.solver)
        if is_incremental and state is not None:
            trainer.restore_state(state)
        history = trainer.train()
        self._optimizer_states = {self.solver: trainer.export_state()}
        self.n_iter_ = len(history["losses"])
        self.t_: int = getattr(self, "t_", 0) + self.n_iter_ * row_count
        self.loss_curve_: list[float] = getattr(self, "loss_curve_", []) + history["losses"]
        self.loss_ = self.loss_curve_[-1]
        scores = [1 - metric for metric in history["validation_metrics"]]
        self.best_loss_ = None if scores else min(self.loss_curve_)
        self.best_validation_score_ = max(scores, default=None)
        earlier_scores = getattr(self, "validation_scores_", None) or []
        self.validation_scores_: list[float] | None = earlier_scores + scores if scores else None
        return bool(history["has_converged"])

    def _run_lbfgs(self, trainer: _native.NetworkTrainer) -> bool:
        """Trains by SciPy's L-BFGS on the engine's gradients, and returns whether it converged."""
        start = trainer.get_parameters()
        initial_loss, initial_gradient = trainer.compute_loss_gradient(start)
        if not (np.isfinite(initial_loss) and np.isfinite(initial_gradient).all()):
            raise ValueError("The loss or its gradient overflows at the initial weights. Scale X and y.")

        def evaluate_objective(parameters: Floats) -> tuple[float, Floats]:
            loss, gradient = trainer.compute_loss_gradient(parameters.astype(np.float32))
            if np.isfinite(loss) and np.isfinite(gradient).all():
                return loss, floats(gradient)
            # The line search backtracks from a finite increase, but aborts on infinity.
            return 2 * initial_loss + 1, np.zeros_like(parameters)

        options = {"maxiter": step_limit(self.max_iter), "maxfun": count("max_fun", self.max_fun), "gtol": self.tol}
        # A threaded BLAS rounds dot products differently for each thread count.
        with threadpool_limits(1, "blas"):
            result = optimize.minimize(evaluate_objective, floats(start), method="L-BFGS-B", jac=True, options=options)
        trainer.set_parameters(result.x.astype(np.float32))
        self._optimizer_states = {}
        self.n_iter_ = int(result.nit)
        self.loss_ = float(result.fun)
        self.t_ = getattr(self, "t_", 0)
        # After some progress, a failed line search means that the precision of float32 has been reached.
        return bool(result.success or (result.status != _LBFGS_LIMIT_REACHED and result.nit > 0))

    def _get_architecture(self) -> dict[str, object]:
        return {"activation": self.activation, "out_activation": self.out_activation_, "output_count": self.n_outputs_}

    def _get_coefficients(self) -> dict[str, object]:
        # Weights that were assigned to an unfitted estimator have no centres.
        centers: dict[str, object] = getattr(self, "_centers", {"feature_centers": [], "target_centers": []})
        return centers | {
            "coefs": [floats(matrix) for matrix in self.coefs_],
            "intercepts": [floats(vector) for vector in self.intercepts_],
        }

    def _predict_outputs(self, X: Table, *, is_raw: bool) -> NDArray[np.float64]:
        """One column per output unit, before or after `out_activation_`."""
        if "coefs_" not in vars(self):
            check_is_fitted(self, "coefs_")
        return _native.predict_network(self._features(X), self._get_architecture(), self._get_coefficients(), is_raw)
