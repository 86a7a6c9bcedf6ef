"""A scenario as one of its nodes sees it."""

from edgefed.scenario import Scenario
from edgefed.scenario.nodes import settings_of


def policy_of(scenario: Scenario, node: int) -> str:
    return settings_of(scenario.nodes, node).policy or scenario.policy


def runs_everywhere(scenario: Scenario, policy: str) -> bool:
    """Whether every node has this policy, with the scenario's own options."""
    alike = all(own.policy in (None, policy) and not own.agent for own in scenario.nodes.values())
    return alike and policy == scenario.policy


def scenario_of(scenario: Scenario, node: int) -> Scenario:
    """The scenario with the node's own policy and options. [agent] is only for its own policy."""
    own, policy = settings_of(scenario.nodes, node), policy_of(scenario, node)
    if policy == scenario.policy and not own.agent:
        return scenario
    inherited = scenario.agent if policy == scenario.policy else {}
    return scenario.model_copy(update={"policy": policy, "agent": inherited | own.agent})
