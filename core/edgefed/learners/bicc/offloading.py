"""The actor-critic for offloading a miss. The choice does not outlast its slot, so the return is
the reward: how much less the miss added to the node's cost than it would have at home."""

from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from edgefed.contracts import MICRO
from edgefed.learners.networks import tensor
from edgefed.policies.congestion import added_costs
from edgefed.policies.interface import Site, View

FEATURES = 4
TEMPERATURE = 0.05  # training tries both choices where they differ by about this relative gain


class Misses(NamedTuple):
    rows: np.ndarray  # in the view
    inputs: np.ndarray  # [miss, FEATURES]
    # The gain if the other misses follow the estimated split. Its sign is that split's choice.
    estimated_gain: np.ndarray


def describe(site: Site, view: View, split: np.ndarray, nearby_rate: np.ndarray) -> Misses:
    rows = view.miss.nonzero()[0]
    sent = split[rows]
    at_home, away = added_costs(site, view.replica[rows], view.task[rows], ~sent, sent)
    gain = relative_gain(at_home, away)
    gain = np.where(sent, np.maximum(gain, 1e-6), np.minimum(gain, -1e-6))
    price_share = site.compute_price[view.task[rows]] / MICRO / (away + 1e-12)
    # A neighbour that is asked for the task too may let this node join it, with no transfer.
    columns = gain, price_share, np.tanh(away), np.tanh(nearby_rate)
    return Misses(rows, np.stack(columns, axis=1), gain)


def relative_gain(at_home: np.ndarray, sent: np.ndarray) -> np.ndarray:
    """From −1 to 1, so that one ruinous transfer cannot swamp a batch."""
    gain: np.ndarray = (at_home - sent) / (at_home + sent + 1e-12)
    return gain


def offloading_losses(
    outputs: Tensor, misses: Misses, sent: np.ndarray, gain: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The actor's and the critic's loss. `outputs` [miss, 2] correct the estimate, one for each.

    The critic learns from the offloads that were tried. The actor climbs the expected advantage
    over both choices, plus their entropy, which keeps it trying near ties.
    """
    preference, value = (outputs + tensor(misses.estimated_gain)[:, None]).unbind(dim=1)
    logit = preference / TEMPERATURE
    chance = logit.sigmoid()
    entropy = binary_cross_entropy_with_logits(logit, chance, reduction="none")
    actor = -(chance * value.detach() + TEMPERATURE * entropy).mean()
    return actor, (tensor(sent) * (value - tensor(gain)).square()).mean()
