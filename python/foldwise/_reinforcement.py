"""Learning from rewards."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from foldwise import _native
from foldwise._base import Estimator
from foldwise._validation import (
    Features,
    Floats,
    RandomState,
    Table,
    amount,
    choice,
    count,
    features,
    floats,
    seed,
    step_limit,
)


def _actions(actions: ArrayLike) -> NDArray[np.uintp]:
    given = np.asarray(actions).ravel()
    if given.dtype.kind not in "iub" or (given < 0).any():
        raise ValueError("actions must be whole numbers from 0 to n_actions - 1")
    return given.astype(np.uintp)


class LinearBandit(Estimator):
    """Chooses an action for each context, and learns each action's reward by ridge regression as rewards come in.

    Parameters
    ----------
    n_actions : int, default=2
        Actions are numbered from 0.
    strategy : {"ucb", "thompson"}, default="ucb"
        Take the highest upper confidence bound, or the best action under one draw from the posterior. A draw below
        the estimate is raised to it, since a low draw explores nothing.
    exploration : float, default=1.0
        The width of the bound or the draw. About the standard deviation of a reward's noise is right.
    alpha : float, default=1.0
        The ridge on the coefficients and the intercept.
    fit_intercept : bool, default=True
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (n_actions, n_features)
    intercept_ : ndarray of shape (n_actions,)

    Examples
    --------
    >>> bandit = foldwise.LinearBandit(n_actions=2)
    >>> for context in np.random.default_rng(0).normal(size=(100, 1, 1)):
    ...     action = bandit.choose(context)
    ...     bandit = bandit.partial_fit(context, action, rewards=action * context[0])
    >>> bandit.predict([[-1], [1]])
    array([0, 1])
    """

    _factors: Floats

    def __init__(
        self,
        n_actions: int = 2,
        *,
        strategy: str = "ucb",
        exploration: float = 1.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.n_actions = n_actions
        self.strategy = strategy
        self.exploration = exploration
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def choose(self, X: Table) -> NDArray[np.int64]:
        """The action to try for each context. This needs no earlier fit."""
        choice("strategy", self.strategy, ("ucb", "thompson"))
        X = self._contexts(X)
        self._next_seed += 1
        draw = self._next_seed if self.strategy == "thompson" else None
        return _native.bandit_choose(X, self._factors, self._intercept, self.exploration, draw)

    def partial_fit(self, X: Table, actions: ArrayLike, rewards: ArrayLike) -> Self:
        """Learns from the reward that each context's action earned. After an error nothing has been learned."""
        X = self._contexts(X)
        if not self._factors.flags.writeable:
            self._factors = self._factors.copy()
        _native.bandit_learn(X, self._factors, self._intercept, _actions(actions), floats(rewards))
        return self

    def fit(self, X: Table, actions: ArrayLike, rewards: ArrayLike) -> Self:
        """Forgets everything, and then learns from these rewards."""
        self.__dict__.pop("_factors", None)
        return self.partial_fit(X, actions, rewards)

    def predict(self, X: Table) -> NDArray[np.int64]:
        """The action with the highest expected reward for each context, with no exploring."""
        return _native.bandit_choose(self._features(X), self._factors, self._intercept, 0.0, None)

    @property
    def coef_(self) -> Floats:
        """Each action's coefficients."""
        return self._coefficients()[:, : self.n_features_in_]

    @property
    def intercept_(self) -> Floats:
        """Each action's intercept."""
        coefficients = self._coefficients()
        return coefficients[:, -1] if self._intercept else np.zeros(len(coefficients))

    def _coefficients(self) -> Floats:
        check_is_fitted(self)
        return _native.bandit_coefficients(self._factors, self.n_features_in_, self._intercept)

    def _contexts(self, X: Table) -> Features:
        if "_factors" in self.__dict__:
            return self._features(X)
        X = self._fit_features(X)
        self._intercept, self._next_seed = bool(self.fit_intercept), seed(self.random_state) << 32 & (2**63 - 1)
        actions = count("n_actions", self.n_actions)
        self._factors = _native.new_bandit(actions, X.shape[1], self.alpha, self._intercept)
        return X


class LSPI(Estimator):
    """Least-squares policy iteration: learns from transitions which action earns most in the long run.

    Each action's value is linear in the state's features, so give it features in which that is nearly true.

    Parameters
    ----------
    n_actions : int, default=2
        Actions are numbered from 0, and each must have been taken.
    discount : float, default=0.95
    alpha : float, default=1e-3
        The ridge on the coefficients.
    max_iter : int, default=30
    tol : float, default=1e-3
        Stop once a step changes the action in at most this share of the next states.

    Attributes
    ----------
    coef_ : ndarray of shape (n_actions, n_features)
    intercept_ : ndarray of shape (n_actions,)
    n_iter_ : int

    Examples
    --------
    In state 0, action 0 earns 1 and ends, while action 1 leads to state 1, where either earns 5.

    >>> states, actions, rewards, ended = [[0], [0], [1], [1]], [0, 1, 0, 1], [1, 0, 5, 5], [True, False, True, True]
    >>> foldwise.LSPI().fit(states, actions, rewards, [[1]] * 4, ended).predict([[0]])
    array([1])
    """

    def __init__(
        self,
        n_actions: int = 2,
        *,
        discount: float = 0.95,
        alpha: float = 1e-3,
        max_iter: int = 30,
        tol: float = 1e-3,
    ) -> None:
        self.n_actions = n_actions
        self.discount = discount
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, states: Table, actions: ArrayLike, rewards: ArrayLike, next_states: Table, ended: ArrayLike) -> Self:
        """Learns a policy. `ended` marks the steps after which nothing can be earned; a time limit is not one."""
        settings = {
            "actions": count("n_actions", self.n_actions),
            "discount": self.discount,
            "penalty": self.alpha,
            "steps": step_limit(self.max_iter),
            "tolerance": amount("tol", self.tol),
        }
        before, after = self._fit_features(states), features(next_states, name="next_states")
        self.coef_, self.intercept_, outcome = _native.fit_lspi(
            before, _actions(actions), floats(rewards), after, np.ascontiguousarray(ended, dtype=bool), settings
        )
        self.n_iter_ = self._steps(outcome)
        return self

    def decision_function(self, X: Table) -> Floats:
        """For each state, the discounted rewards to expect from each action."""
        X = self._features(X)
        return _native.apply_axes(X, np.zeros(X.shape[1]), floats(self.coef_), None, restore=False) + self.intercept_

    def predict(self, X: Table) -> NDArray[np.int64]:
        """The best action in each state."""
        return np.asarray(self.decision_function(X).argmax(axis=1))
