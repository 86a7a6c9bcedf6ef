"""`central-a2c`: the agent of `bicc` without federation, as one learner in the cloud."""

from collections.abc import Sequence
from typing import Self

from edgefed.learners.bicc.agent import Bicc
from edgefed.policies.interface import Site
from edgefed.world import World


class CentralActorCritic(Bicc):
    """All nodes act through the same networks, and every step follows all their gradients."""

    centralised = True
    _team: Sequence[Bicc]

    @classmethod
    def team(cls, sites: Sequence[Site], world: World) -> list[Self]:
        *others, last = (cls(site) for site in sites)
        # Nodes observe in order, so the gradients have all been summed when the last one steps.
        for policy in others:
            policy.networks, policy.optimisers = last.networks, {}
        team = [*others, last]
        for policy in team:
            policy._team = team
        return team

    def end_round(self) -> float | None:
        # Whichever node reports the shared model first, all nodes' counts must be in it.
        for policy in self._team:
            policy.add_counts()
        return super().end_round()
