import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from foldwise import LSPI, LinearBandit


@pytest.mark.parametrize("strategy", ["ucb", "thompson"])
def test_regret_grows_more_slowly_than_the_rounds(strategy):
    rng = np.random.default_rng(0)
    contexts = rng.standard_normal((8000, 5))
    expected = contexts @ rng.standard_normal((5, 4)) + [0, 0.5, 1, -1]
    bandit, regrets = LinearBandit(4, strategy=strategy, random_state=0), []
    for context, means in zip(contexts[:, None], expected, strict=True):
        action = bandit.choose(context)
        bandit.partial_fit(context, action, means[action] + rng.standard_normal())
        regrets.append(means.max() - means[action[0]])
    assert sum(regrets) < 2 * sum(regrets[:2000])
    assert np.mean(bandit.predict(contexts) == expected.argmax(axis=1)) > 0.98


def test_a_bandit_is_a_ridge_regression_for_each_action():
    rng = np.random.default_rng(0)
    X, actions, rewards = rng.standard_normal((300, 3)) * [1, 1e7, 1], rng.integers(2, size=300), rng.random(300)
    bandit = (
        LinearBandit(3, alpha=2.0).fit(X[:9], actions[:9], rewards[:9]).partial_fit(X[9:], actions[9:], rewards[9:])
    )
    for action in (0, 1):
        terms = np.c_[X, np.ones(300)][actions == action]
        expected = Ridge(2.0, fit_intercept=False, solver="svd").fit(terms, rewards[actions == action]).coef_
        assert_allclose([*bandit.coef_[action], bandit.intercept_[action]], expected, rtol=1e-6)
    assert_array_equal(bandit.choose(X[:5]), 2, "an action never seen is the most uncertain")


@pytest.mark.parametrize(
    ("actions", "rewards", "message"),
    [
        ([0, 1], [1, np.nan], "rewards contains NaN at row 1"),
        ([0, 2], [1, 1], "row 1 has the action 2"),
        ([0, -1], [1, 1], "whole numbers"),
        ([0], [1, 1], "2 rows, but 1 actions"),
    ],
)
def test_bad_experience_is_refused_and_teaches_nothing(actions, rewards, message):
    bandit = LinearBandit()
    with pytest.raises(ValueError, match=message):
        bandit.partial_fit(np.eye(2), actions, rewards)
    assert not bandit.coef_.any()


def corridor(actions):
    """Five cells. Leaving at the left end pays 0.7, and at the right end 1."""
    cells, moves = (grid.ravel() for grid in np.meshgrid(np.arange(5), actions))
    after = cells + 2 * moves - 1
    rewards = 0.7 * (after < 0) + (after > 4)
    return np.eye(5)[cells], moves, rewards, np.eye(5)[after % 5], rewards > 0


def test_lspi_finds_the_exact_values_of_a_corridor():
    model = LSPI(discount=0.8, alpha=1e-9).fit(*corridor([0, 1]))
    best = np.maximum(0.7 * 0.8 ** np.arange(5), 0.8 ** np.arange(5)[::-1])
    assert_allclose(model.decision_function(np.eye(5)).max(axis=1), best, atol=1e-6)
    assert_array_equal(model.predict(np.eye(5)), [0, 0, 1, 1, 1])


def test_lspi_refuses_to_value_an_action_never_taken():
    with pytest.raises(ValueError, match="action 1 was never taken"):
        LSPI().fit(*corridor([0]))
