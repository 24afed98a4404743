"""Training, prediction and pickling for both boosting classes."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags, _safe_indexing, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise import _native
from foldwise._base import Estimator
from foldwise._boosting_categories import Levels, convert_to_table, encode_levels, find_categorical_mask, fit_levels
from foldwise._boosting_parameters import build_settings, convert_interaction_constraints, convert_monotonic_constraints
from foldwise._validation import Features, Floats, RandomState, Table, floats
from foldwise._validation import weights as check_weights

_MAX_ROWS_WITHOUT_EARLY_STOPPING = 10_000
_MAX_SCORED_TRAINING_ROWS = 10_000


class Dataset(NamedTuple):
    """The caller's X and its encoded form, of which `rows` are used, or all if that is None."""

    table: Table
    x: Features
    targets: Floats
    weights: Floats | None
    offsets: Floats | None
    rows: NDArray[np.uint32] | None = None


class _BaseBoosting(Estimator):
    categorical_features: Any
    monotonic_cst: Any
    interaction_cst: Any
    warm_start: bool
    early_stopping: bool | str
    scoring: str | Callable[..., float] | None
    validation_fraction: float | None
    random_state: RandomState

    is_categorical_: NDArray[np.bool_] | None
    n_iter_: int
    n_trees_per_iteration_: int
    train_score_: Floats
    validation_score_: Floats
    _ensemble: _native.TreeEnsemble
    _levels: Levels
    _loss: tuple[str, float]
    _output_count: int
    _seed: int
    _scored_rows: tuple[Table, Floats] | None = None
    """While a scorer runs: its X, and the raw predictions that the trainer holds for it."""

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        X_val: Table = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
    ) -> Self:
        """Fits the trees. `offset` is added to each row's raw prediction, and `X_val` to `offset_val` are the rows
        for early stopping, in place of `validation_fraction`.
        """
        settings = build_settings(self.get_params(deep=False))
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be passed together")
        if X_val is not None and not self.early_stopping:
            raise ValueError("X_val and y_val are for early stopping, but early_stopping is False")
        if (offset_val is None) == (X_val is not None and offset is not None):
            raise ValueError("offset_val must be passed if and only if both offset and X_val are")
        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        if is_warm:
            x = self._encode_features(X)
            self._check_warm_start(settings)
        else:
            x = self._start_fit(X, self._required(y), settings)
        training = self._build_dataset(X, x, self._required(y), sample_weight, offset)
        training = training._replace(weights=self._apply_class_weights(training))

        self.do_early_stopping_ = bool(self.early_stopping) and (
            self.early_stopping != "auto" or X_val is not None or len(x) > _MAX_ROWS_WITHOUT_EARLY_STOPPING
        )
        validation = None
        if y_val is not None:
            validation = self._build_dataset(X_val, self._encode_features(X_val), y_val, sample_weight_val, offset_val)
        elif self.do_early_stopping_ and self.validation_fraction is not None:
            training, validation = self._split_rows(training)

        fitted_state = vars(self).copy()
        try:
            self._train(training, validation, self._complete_settings(settings), is_warm=is_warm)
        except BaseException:
            # An interrupted fit must not leave some of its trees behind.
            self.__dict__ = fitted_state
            raise
        return self

    def predict_contributions(self, X: Table) -> Floats:
        """Each feature's exact TreeSHAP contribution to the raw prediction, and then the base value.

        The shape is (n_samples, n_features + 1), or (n_samples, n_classes, n_features + 1) for over two classes. The
        last axis sums to the raw prediction without an offset.
        """
        check_is_fitted(self)
        x = self._encode_features(X)
        contributions = self._ensemble.compute_contributions(x).reshape(len(x), self._output_count, -1)
        return contributions[:, 0] if self._output_count == 1 else contributions

    def _fit_targets(self, y: ArrayLike) -> None:
        """Learns what `_encode_targets` and `_get_loss` need, and sets `_output_count`."""
        self._output_count = 1

    def _encode_targets(self, y: ArrayLike) -> Floats:
        raise NotImplementedError

    def _decode_targets(self, targets: Floats) -> NDArray[Any]:
        return targets

    def _get_loss(self) -> tuple[str, float]:
        """The loss's name and its parameter."""
        raise NotImplementedError

    def _apply_class_weights(self, data: Dataset) -> Floats | None:
        return data.weights

    def _count_trees_per_iteration(self, settings: dict[str, Any]) -> int:
        return 1 if settings["has_vector_leaves"] else self._output_count

    def _start_fit(self, X: Table, y: ArrayLike, settings: dict[str, Any]) -> Features:
        """Forgets any earlier fit, learns the columns and the classes, and returns X encoded."""
        self.__dict__.pop("_ensemble", None)
        self.is_categorical_ = find_categorical_mask(X, self.categorical_features)
        if self.is_categorical_ is None:
            self._levels = {}
            x = self._fit_features(X)
        else:
            X = convert_to_table(X)
            self._levels = fit_levels(X, self.is_categorical_, settings["max_bins"])
            x = self._fit_features(encode_levels(X, self._levels, self))
            validate_data(self, X, skip_check_array=True)
        self._fit_targets(y)
        self._loss = self._get_loss()
        self._seed = int(check_random_state(self.random_state).randint(np.iinfo(np.uint32).max, dtype="u8"))
        self.n_trees_per_iteration_ = self._count_trees_per_iteration(settings)
        self.n_iter_ = 0
        self.train_score_ = self.validation_score_ = np.empty(0)
        return x

    def _check_warm_start(self, settings: dict[str, Any]) -> None:
        if settings["max_iter"] < self.n_iter_:
            raise ValueError(
                f"With warm_start, max_iter={settings['max_iter']} must be at least n_iter_={self.n_iter_}"
            )
        if self._get_loss() != self._loss or self._count_trees_per_iteration(settings) != self.n_trees_per_iteration_:
            raise ValueError("With warm_start, loss, quantile, power and multi_strategy must not change between fits")

    def _encode_features(self, X: Table) -> Features:
        if not self._levels:
            return self._features(X)
        X = convert_to_table(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        return encode_levels(X, self._levels, self)

    def _check_offsets(self, offset: ArrayLike | None, row_count: int) -> Floats | None:
        if offset is None:
            return None
        offsets = floats(offset)
        expected_shape = (row_count,) if self._output_count == 1 else (row_count, self._output_count)
        if offsets.shape != expected_shape:
            raise ValueError(f"offset has shape {offsets.shape}; expected {expected_shape}")
        return offsets

    def _build_dataset(
        self, X: Table, x: Features, y: ArrayLike, sample_weight: ArrayLike | None, offset: ArrayLike | None
    ) -> Dataset:
        targets = self._encode_targets(y)
        if len(targets) != len(x):
            raise ValueError(f"X and y have inconsistent numbers of samples: {len(x)} and {len(targets)}")
        return Dataset(X, x, targets, check_weights(sample_weight, len(x)), self._check_offsets(offset, len(x)))

    def _split_rows(self, data: Dataset) -> tuple[Dataset, Dataset]:
        """The training and the validation rows. A class with only one row stays in training."""
        rows = np.arange(len(data.x)) if data.weights is None else np.flatnonzero(data.weights)
        strata = None
        if is_classifier(self):
            strata = data.targets[rows].astype(np.intp)
            is_splittable = np.bincount(strata)[strata] > 1
            rows, strata = rows[is_splittable], strata[is_splittable]
        try:
            parts = train_test_split(rows, test_size=self.validation_fraction, stratify=strata, random_state=self._seed)
        except ValueError as error:
            message = f"validation_fraction={self.validation_fraction} cannot split {len(rows)} weighted rows: {error}"
            raise ValueError(message) from error
        is_validation = np.bincount(parts[1], minlength=len(data.x)) > 0
        return (
            data._replace(rows=np.flatnonzero(~is_validation).astype(np.uint32)),
            data._replace(rows=np.flatnonzero(is_validation).astype(np.uint32)),
        )

    def _complete_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        names = list(getattr(self, "feature_names_in_", ()))
        stops_on_loss = self.do_early_stopping_ and self.scoring == "loss"
        return settings | {
            "loss": self._loss,
            "categorical_features": list(self._levels),
            "monotonic_cst": convert_monotonic_constraints(self.monotonic_cst, self.n_features_in_, names),
            "interaction_cst": convert_interaction_constraints(self.interaction_cst, self.n_features_in_),
            "early_stopping": (settings["n_iter_no_change"], settings["tol"]) if stops_on_loss else None,
            "seed": self._seed,
        }

    def _train(self, training: Dataset, validation: Dataset | None, settings: dict[str, Any], *, is_warm: bool) -> None:
        earlier_ensemble = self._ensemble if is_warm else None
        earlier_progress = None
        if earlier_ensemble is not None:
            earlier_progress = (self.n_iter_, (self.train_score_.tolist(), self.validation_score_.tolist()))
            training = training._replace(offsets=earlier_ensemble.predict_raw(training.x, training.offsets))
            if validation is not None:
                validation = validation._replace(offsets=earlier_ensemble.predict_raw(validation.x, validation.offsets))
        trainer = _native.TreeTrainer(training, validation, settings, earlier_progress)

        def advance(iteration_count: int) -> None:
            self.n_iter_ = trainer.advance(iteration_count)
            new_trees = trainer.export_ensemble()
            self._ensemble = new_trees if earlier_ensemble is None else earlier_ensemble.concatenate(new_trees)

        if not self.do_early_stopping_ or self.scoring == "loss":
            advance(settings["max_iter"])
            self.train_score_, self.validation_score_ = map(floats, trainer.export_scores())
            return

        scorers = [self._build_scorer(data, is_training=data is training) for data in (training, validation) if data]
        curves = [self.train_score_.tolist(), self.validation_score_.tolist()]
        # A new curve starts with the score before any iteration.
        step = 1 if curves[len(scorers) - 1] else 0
        while self.n_iter_ + step <= settings["max_iter"]:
            advance(step)
            for score_rows, curve, raw_predictions in zip(
                scorers, curves, trainer.export_raw_predictions(), strict=False
            ):
                curve.append(score_rows(raw_predictions.reshape(-1, self._output_count)))
            if _native.should_stop_early(curves[len(scorers) - 1], settings["n_iter_no_change"], settings["tol"]):
                break
            step = 1
        self.train_score_, self.validation_score_ = map(floats, curves)

    def _build_scorer(self, data: Dataset, *, is_training: bool) -> Callable[[Floats], float]:
        """Returns `scoring` as a function of the rows' raw predictions. Many training rows are subsampled."""
        scorer = check_scoring(self, self.scoring)
        rows = np.arange(len(data.x)) if data.rows is None else data.rows
        positions = np.arange(len(rows)) if data.weights is None else np.flatnonzero(data.weights[rows])
        if is_training and len(positions) > _MAX_SCORED_TRAINING_ROWS:
            # Even steps through the sorted targets stratify the sample, and each class adds its first row.
            positions = positions[np.argsort(data.targets[rows[positions]], kind="stable")]
            steps = np.linspace(0, len(positions) - 1, _MAX_SCORED_TRAINING_ROWS).astype(np.intp)
            if is_classifier(self):
                steps = np.union1d(steps, np.unique(data.targets[rows[positions]], return_index=True)[1])
            positions = positions[steps]
        rows = rows[positions].astype(np.intp)
        X = _safe_indexing(convert_to_table(data.table), rows)
        y = self._decode_targets(data.targets[rows])
        keywords = {} if data.weights is None else {"sample_weight": data.weights[rows]}

        def score_rows(raw_predictions: Floats) -> float:
            self._scored_rows = (X, raw_predictions[positions])
            score = float(scorer(self, X, y, **keywords))
            del self._scored_rows
            return score

        return score_rows

    def _predict_raw(self, X: Table, offset: ArrayLike | None) -> Floats:
        """One column per output."""
        if "_ensemble" not in vars(self):
            check_is_fitted(self)
        if self._scored_rows is not None and X is self._scored_rows[0] and offset is None:
            return self._scored_rows[1].copy()
        x = self._encode_features(X)
        return self._ensemble.predict_raw(x, self._check_offsets(offset, len(x)))

    def _iter_raw_predictions(self, X: Table, offset: ArrayLike | None) -> Iterator[Floats]:
        """The raw predictions after each iteration."""
        check_is_fitted(self)
        x = self._encode_features(X)
        raw_predictions = self._check_offsets(offset, len(x))
        step = self.n_trees_per_iteration_
        for start in range(0, self.n_iter_ * step, step):
            raw_predictions = self._ensemble.select_trees(start, start + step).predict_raw(x, raw_predictions)
            yield raw_predictions.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return "_ensemble" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_ensemble" in state:
            state["_ensemble"] = self._ensemble.export_parts()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_ensemble" in state:
            state = state | {"_ensemble": _native.TreeEnsemble(*state["_ensemble"])}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
