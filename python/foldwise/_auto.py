"""The search of `foldwise.fit` as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise._base import Estimator
from foldwise._model import Model
from foldwise._tables import is_a, like, readable
from foldwise._validation import Floats, RandomState, Table, seed, weights
from foldwise._workflow import fit

ColumnSelection: TypeAlias = str | Sequence[str] | Sequence[int] | NDArray[Any] | None
ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"] | None

# A sparse matrix is converted to a table, whose columns are dense.
MAX_SPARSE_CELLS = 1 << 28


class _Auto(Estimator):
    model_: Model
    # The values for pickles that predate these parameters.
    split: str = "auto"
    categorical: ColumnSelection = None
    text: ColumnSelection = None
    time_limit: float | None = None

    @property
    def feature_importances_(self) -> Floats:
        """Each column's part in the variation of the raw predictions. They sum to 1, unless all are 0."""
        check_is_fitted(self)
        summary = self.model_.summary
        names = self._list_column_names()
        variances = dict.fromkeys(names, 0.0)
        stored_names = dict(zip((column["name"] for column in summary["columns"]), names, strict=False))
        for term in summary["column_importance"]:
            variances[stored_names[term["columns"][0]]] = term["size"] ** 2
        total = sum(variances.values()) or 1.0
        return np.array([variance / total for variance in variances.values()])

    def _list_column_names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)]))

    def _resolve_columns(self, parameter: str, selection: ColumnSelection) -> list[str]:
        keys = np.atleast_1d([] if selection is None else selection)
        if keys.dtype.kind not in "biu":
            return [str(key) for key in keys]
        try:
            return [str(name) for name in np.array(self._list_column_names())[keys]]
        except IndexError as error:
            raise ValueError(f"{parameter} does not match the {self.n_features_in_} columns of X: {error}") from None

    def _table(self, X: Table, *, reset: bool) -> Any:
        """X as a pyarrow table. A frame keeps its names and types; an array's columns are x0, x1 and so on."""
        if is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame") or is_a(X, "pyarrow", "Table"):
            validate_data(self, X, skip_check_array=True, reset=reset)
            table = like(None, readable(X))
        else:
            X = validate_data(
                self, X, reset=reset, accept_sparse="csc", dtype=np.float64, ensure_all_finite="allow-nan", order="F"
            )
            if sparse.issparse(X):
                if X.shape[0] * X.shape[1] > MAX_SPARSE_CELLS:
                    raise ValueError(
                        f"sparse X has shape {X.shape}, and the limit is {MAX_SPARSE_CELLS} cells. Pass text and "
                        "categories unencoded in a frame, or use LogisticRegressionCV or RidgeCV."
                    )
                X = X.toarray(order="F")
            table = like(None, readable(dict(enumerate(X.T))))
        return table.rename_columns(self._list_column_names())

    def _target(self, y: ArrayLike | None, dtype: type | None) -> NDArray[Any]:
        y = self._required(y)
        values: NDArray[Any] = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
        return values

    def _search(self, X: Table, task: str, **roles: ArrayLike | None) -> Self:
        """Fits to X with a further column for each of `roles`, which are options that name a column."""
        table, options = self._table(X, reset=True), self.get_params()
        if table.num_rows == 1:
            raise ValueError(f"{type(self).__name__} cannot hold rows out of 1 sample")
        if roles["weight"] is not None and not np.any(roles["weight"]):
            raise ValueError("every sample_weight is zero")
        for parameter in ("categorical", "text"):
            options[parameter] = self._resolve_columns(parameter, options[parameter])
        if options.pop("class_weight", None) is not None:
            options["weight_kind"] = "sampling"
        taken = {name.strip().lower() for name in table.column_names}
        for role, cells in roles.items():
            if cells is not None:
                check_consistent_length(X, cells)
                name = role
                while name in taken:
                    name += "_"
                table, options[role] = table.append_column(name, readable({name: cells})[name]), name
        self.model_ = fit(table, task=task, seed=seed(options.pop("random_state")), **options)  # type: ignore[arg-type]
        return self

    def _predictions(self, X: Table) -> Any:
        check_is_fitted(self)
        return self.model_.predict(self._table(X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class AutoRegressor(RegressorMixin, _Auto):
    """Regression that chooses its own capacity, by the search of `foldwise.fit`, whose options these are.

    X may be sparse, or have missing cells and, as a frame, text and dates. `categorical` and `text` give columns by
    name, by index or as a boolean mask. `model_` is the `Model`, with its summary and report.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> foldwise.AutoRegressor().fit(X, X[:, 0] ** 2).predict([[2]]).round(1)
    array([4.])
    """

    def __init__(
        self,
        *,
        features: str = "auto",
        family: str | None = None,
        penalty: str = "ridge",
        select: str = "cv",
        folds: int = 5,
        test_fraction: float = 0.2,
        split: str = "auto",
        categorical: ColumnSelection = None,
        text: ColumnSelection = None,
        time_limit: float | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.features = features
        self.family = family
        self.penalty = penalty
        self.select = select
        self.folds = folds
        self.test_fraction = test_fraction
        self.split = split
        self.categorical = categorical
        self.text = text
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Searches and fits. Rows with the same value in `groups` stay on one side of every split."""
        target = self._target(y, np.float64)
        return self._search(X, "regression", target=target, weight=weights(sample_weight, len(target)), group=groups)

    def predict(self, X: Table) -> Floats:
        """The predicted value for each row."""
        return np.array(self._predictions(X)["prediction"])


class AutoClassifier(ClassifierMixin, _Auto):
    """Classification that chooses its own capacity, by the search of `foldwise.fit`, whose options these are.

    X may be sparse, or have missing cells and, as a frame, text and dates. `categorical` and `text` give columns by
    name, by index or as a boolean mask. `model_` is the `Model`, with its summary and report. `class_weight` is
    "balanced" or a weight per class, and shifts the probabilities as `sample_weight` does.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    >>> foldwise.AutoClassifier().fit(X, np.where(abs(X[:, 0]) < 1, "near", "far")).predict([[0], [2]]).tolist()
    ['near', 'far']
    """

    class_weight: ClassWeight = None

    def __init__(
        self,
        *,
        features: str = "auto",
        penalty: str = "ridge",
        select: str = "cv",
        folds: int = 5,
        test_fraction: float = 0.2,
        split: str = "auto",
        categorical: ColumnSelection = None,
        text: ColumnSelection = None,
        time_limit: float | None = None,
        class_weight: ClassWeight = None,
        random_state: RandomState = 0,
    ) -> None:
        self.features = features
        self.penalty = penalty
        self.select = select
        self.folds = folds
        self.test_fraction = test_fraction
        self.split = split
        self.categorical = categorical
        self.text = text
        self.time_limit = time_limit
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Searches and fits. Rows with the same value in `groups` stay on one side of every split."""
        import pyarrow as pa

        labels = self._target(y, None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        weight = weights(sample_weight, len(codes))
        if self.class_weight is not None:
            weight = compute_sample_weight(self.class_weight, labels) * (1.0 if weight is None else weight)
        if len(np.unique(codes if weight is None else codes[weight > 0])) == 1:
            raise ValueError("y holds only one class with any weight, and AutoClassifier needs at least two")
        self._names = _class_names(self.classes_)
        target = pa.DictionaryArray.from_arrays(codes, self._names)
        return self._search(X, "classification", target=target, weight=weight, group=groups)

    def predict_proba(self, X: Table) -> Floats:
        """Each row's probability of each of `classes_`. A class whose rows all had no weight has none."""
        predictions = self._predictions(X)
        columns, absent = (
            dict(zip(predictions.column_names, predictions.columns, strict=True)),
            np.zeros(len(predictions)),
        )
        return np.column_stack([columns.get(f"p_{name}", absent) for name in self._names])

    def predict(self, X: Table) -> NDArray[Any]:
        """The likeliest class for each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        classes: NDArray[Any] = self.classes_[likeliest]
        return classes


def _class_names(classes: NDArray[Any]) -> list[str]:
    """Names that the table reader leaves alone. It would merge "a" with "A", and take "" or "NA" for a missing cell."""
    return [
        f"{index}: {''.join(filter(str.isprintable, ' '.join(str(label).split()))) or '-'}"
        for index, label in enumerate(classes)
    ]
