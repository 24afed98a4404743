"""Dictionary learning."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Transformer
from foldwise._validation import Floats, RandomState, Table, choice, count, features, floats, seed, step_limit


class DictionaryLearning(ClassNamePrefixFeaturesOutMixin, Transformer):
    """Atoms of length 1 that minimise `|X - codes @ atoms|^2 / 2 + alpha * sum(|codes|)`.

    `fit_transform(X)` equals `fit(X).transform(X)`, so a pipeline trains and predicts on the same kind of code.
    scikit-learn's returns the lasso codes of the fit instead, which `transform_algorithm="lasso_lars"` gives here.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of atoms. None is the number of features.
    alpha : float, default=1
    max_iter : int, default=1000
    tol : float or None, default=None
        Stop once a pass removes less than this share of the cost. None is 1e-8 on a small table, and on a large one
        as much more as is lost in its sampling noise.
    transform_algorithm : {"omp", "lasso_lars", "lasso_cd", "threshold"}, default="omp"
    transform_n_nonzero_coefs : int or None, default=None
        The atoms per row for "omp". None is a tenth of the features.
    transform_alpha : float or None, default=None
        The penalty for the other algorithms. None is `alpha`.
    dict_init : array of shape (n_components, n_features) or None, default=None
    split_sign : bool, default=False
        Whether `transform` gives the codes' positive parts and then their negative parts.
    positive_code, positive_dict : bool, default=False
    random_state : int, RandomState or None, default=None
    callback : None
    fit_algorithm, code_init, transform_max_iter, n_jobs, verbose
        Accepted for compatibility: codes are always solved exactly.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    error_ : list of float
        The cost at each pass over all rows.
    n_iter_ : int

    Examples
    --------
    >>> X = np.outer([5, -10, 15], [0.6, 0.8])
    >>> abs(foldwise.DictionaryLearning(1, random_state=0).fit(X).components_).round(3)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        tol: float | None = None,
        fit_algorithm: str = "lars",
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        n_jobs: int | None = None,
        code_init: ArrayLike | None = None,
        dict_init: ArrayLike | None = None,
        callback: None = None,
        verbose: int = False,
        split_sign: bool = False,
        random_state: RandomState = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.fit_algorithm = fit_algorithm
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.n_jobs = n_jobs
        self.code_init = code_init
        self.dict_init = dict_init
        self.callback = callback
        self.verbose = verbose
        self.split_sign = split_sign
        self.random_state = random_state
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.transform_max_iter = transform_max_iter

    def fit(self, X: Table, y: object = None) -> Self:
        """Learns the atoms."""
        choice("fit_algorithm", self.fit_algorithm, ("lars", "cd"))
        choice("callback", self.callback, (None,))
        X = self._fit_features(X)
        self._coding()
        settings = {
            "atoms": X.shape[1] if self.n_components is None else count("n_components", self.n_components),
            "alpha": self.alpha,
            "positive_codes": bool(self.positive_code),
            "positive_atoms": bool(self.positive_dict),
            "steps": step_limit(self.max_iter, least=0),
            "tolerance": self.tol,
            "start": None if self.dict_init is None else floats(self.dict_init),
            "seed": seed(self.random_state),
        }
        self.components_, self.error_, outcome = _native.fit_dictionary(X, settings)
        self.n_iter_ = self._steps(outcome)
        return self

    def transform(self, X: Table) -> Floats:
        """Each row's code."""
        X = self._features(X)
        codes = _native.sparse_codes(X, features(self.components_), *self._coding(), bool(self.positive_code))
        if self.split_sign:
            codes = np.hstack([codes.clip(min=0), (-codes).clip(min=0)])
        return codes.astype(X.dtype, copy=False)

    def inverse_transform(self, X: Table) -> Floats:
        """The rows that these codes stand for."""
        check_is_fitted(self)
        atoms = np.vstack([self.components_, -self.components_]) if self.split_sign else self.components_
        return _native.apply_axes(features(X), np.zeros(self.n_features_in_), floats(atoms), None, restore=True)

    def _coding(self) -> tuple[str, float]:
        choice("transform_algorithm", self.transform_algorithm, ("omp", "lasso_lars", "lasso_cd", "threshold"))
        if self.transform_algorithm != "omp":
            return self.transform_algorithm, self.alpha if self.transform_alpha is None else self.transform_alpha
        if self.positive_code:
            raise ValueError("positive_code needs a transform_algorithm other than 'omp'")
        atoms = self.transform_n_nonzero_coefs
        return "omp", max(self.n_features_in_ // 10, 1) if atoms is None else count("transform_n_nonzero_coefs", atoms)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_) * (2 if self.split_sign else 1)
