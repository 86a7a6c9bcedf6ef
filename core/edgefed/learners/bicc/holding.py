"""The actor-critic for holding a result, as a stopping problem.

Holding costs a rent in every slot: what the result's room would save on other results. It earns
the next request. That ends the episode, because a request brings the result back in any case.
Dropping ends it too, and returns zero. Rewards and rents are counted in requests, which `formula`
turns into money.

The actor's score is the logarithm of the highest rent at which it holds. The critic values holding
at each of a ladder of rents, so one rollout teaches both at every rent.
"""

import numpy as np
from torch import Tensor

from edgefed.base.compiled import compiled
from edgefed.learners.bicc.waits import Rollouts
from edgefed.learners.networks import tensor

RENTS = np.geomspace(2e-4, 5, 16, dtype=np.float32)  # requests a slot
_LOG_RENTS = tensor(np.log(RENTS))
# The spread of returns grows as the square root of the rent, so this lets all rents count alike.
_RENT_WEIGHTS = tensor(RENTS**-0.5)


def hold_chances(score: Tensor, temperature: float) -> Tensor:  # [step] to [step, rent]
    return ((score[:, None] - _LOG_RENTS) / temperature).sigmoid()


def holding_returns(
    rollouts: Rollouts, chance: np.ndarray, value: np.ndarray, discount: float, trace_decay: float
) -> np.ndarray:
    """The λ-return [step, rent] of holding for one step and following the actor after it:

    G = reward − rent × slots + discount^slots × chance′ × ((1 − λ) value′ + λ G′)
    """
    returns = (rollouts.reward[:, None] - rollouts.held_slots[:, None] * RENTS).astype(np.float32)
    returns[~rollouts.complete] = value[~rollouts.complete]
    _add_later_returns(
        returns, rollouts.goes_on * discount**rollouts.held_slots, chance, value, trace_decay
    )
    return returns


@compiled
def _add_later_returns(
    returns: np.ndarray, carried: np.ndarray, chance: np.ndarray, value: np.ndarray, decay: float
) -> None:
    for step in range(len(returns) - 2, -1, -1):
        for rent in range(returns.shape[1]):
            later = (1 - decay) * value[step + 1, rent] + decay * returns[step + 1, rent]
            returns[step, rent] += carried[step] * chance[step + 1, rent] * later


def holding_losses(chance: Tensor, value: Tensor, returns: Tensor) -> tuple[Tensor, Tensor]:
    """The actor's and the critic's loss for each step, from arguments of shape [step, rent].

    Dropping returns zero, so the return is also the advantage of holding over dropping. The actor
    climbs its expectation over both choices, in place of a sampled choice's. The critic's errors
    count as far as the actor holds, since its value is used only then.
    """
    actor = -(chance * returns * _RENT_WEIGHTS).sum(dim=1)
    critic = (chance.detach() * (value - returns).square()).mean(dim=1)
    return actor, critic
