"""Learns to balance Gymnasium's CartPole-v1 by least-squares policy iteration, from experience that it gathers itself.

pip install gymnasium
python examples/cartpole.py [SEED ...]
"""

import argparse
import warnings

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

import foldwise

# The cart's position and speed, and the pole's angle and spin, are of about these sizes.
SCALES = np.array([2.4, 2.0, 0.21, 2.0])
PAIRS = np.triu_indices(4)
ROUNDS = 20
STEPS_PER_ROUND = 3000

Step = tuple[ArrayLike, int, float, ArrayLike, bool]


def features(states: ArrayLike) -> NDArray[np.float64]:
    """Each state's four numbers and their products."""
    scaled = np.atleast_2d(states) / SCALES
    return np.hstack([scaled, scaled[:, PAIRS[0]] * scaled[:, PAIRS[1]]])


def play(world: gymnasium.Env, policy: foldwise.LSPI | None, exploring: float) -> list[Step]:
    """One episode, with this share of random actions."""
    state, _ = world.reset()
    steps: list[Step] = []
    while True:
        at_random = policy is None or world.np_random.random() < exploring
        action = int(world.np_random.integers(2) if at_random else policy.predict(features(state))[0])
        next_state, reward, fell, timed_out, _ = world.step(action)
        steps.append((state, action, float(reward), next_state, fell))
        if fell or timed_out:
            return steps
        state = next_state


def mean_return(world: gymnasium.Env, policy: foldwise.LSPI, episodes: int) -> float:
    return float(np.mean([len(play(world, policy, 0)) for _ in range(episodes)]))


def learn(world: gymnasium.Env) -> tuple[foldwise.LSPI, int]:
    """Gathers experience and refits until twenty trial episodes all last. Gives the best policy and the steps."""
    experience: list[Step] = []
    policy, trials = None, []
    for round_number in range(1, ROUNDS + 1):
        while len(experience) < round_number * STEPS_PER_ROUND:
            experience += play(world, policy, 0.5)
        states, actions, rewards, next_states, ended = zip(*experience, strict=True)
        policy = foldwise.LSPI(discount=0.95).fit(features(states), actions, rewards, features(next_states), ended)
        trials.append((mean_return(world, policy, 20), policy))
        if trials[-1][0] == 500:
            break
    # Policy iteration on approximate values can get worse from one round to the next.
    return max(trials, key=lambda trial: trial[0])[1], len(experience)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2, 3, 4])
    # Early policies, fitted to little experience, may not settle. The trial episodes judge them anyway.
    warnings.simplefilter("ignore", ConvergenceWarning)
    for seed in parser.parse_args().seeds:
        world = gymnasium.make("CartPole-v1")
        world.reset(seed=seed)
        policy, steps = learn(world)
        print(f"seed {seed}: {mean_return(world, policy, 100):.1f} over 100 new episodes, from {steps} steps")


if __name__ == "__main__":
    main()
