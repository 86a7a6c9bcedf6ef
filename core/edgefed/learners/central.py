"""`central-a2c`: the agent of `bicc` without federation, as one learner in the cloud."""

from collections.abc import Sequence
from typing import Self

from edgefed.learners.bicc import Bicc
from edgefed.policies.interface import Site
from edgefed.world import World


class CentralActorCritic(Bicc):
    """All nodes act through the same networks, and every step follows all their gradients."""

    centralised = True

    @classmethod
    def team(cls, sites: Sequence[Site], world: World) -> list[Self]:
        *others, last = (cls(site) for site in sites)
        # Nodes observe in order, so the gradients have all been summed when the last one steps.
        for policy in others:
            policy.networks, policy.optimisers = last.networks, {}
        return [*others, last]
