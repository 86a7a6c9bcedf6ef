"""The built-in policies. Each is imported only when chosen, since learners bring torch."""

from edgefed.base.plugins import PluginKind, load_class
from edgefed.policies.interface import Policy

BUILT_IN = {
    "bicc": "edgefed.learners.bicc:Bicc",
    "bicc-paper": "edgefed.learners.bicc_paper:BiccPaper",
    "central-a2c": "edgefed.learners.central:CentralActorCritic",
    "fade": "edgefed.learners.dqn:Fade",
    "efmfdqn": "edgefed.learners.dqn:Efmfdqn",
    "planner": "edgefed.policies.planner:Planner",
    "greedy": "edgefed.policies.greedy:Greedy",
    "lstm": "edgefed.learners.lstm_cache:LstmCache",
    "lru": "edgefed.policies.classic:LeastRecentlyUsed",
    "lru2": "edgefed.policies.classic:LeastRecentlyUsedTwice",
    "lfu": "edgefed.policies.classic:LeastFrequentlyUsed",
    "all-local": "edgefed.policies.classic:AllLocal",
}


def load_policy(name: str) -> type[Policy]:
    return load_class(PluginKind.POLICY, name, BUILT_IN, Policy)
