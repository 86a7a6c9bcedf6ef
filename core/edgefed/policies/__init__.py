"""The built-in policies. Each is imported only when chosen, since learners bring torch."""

from edgefed.plugins import load_class
from edgefed.policy import Policy

BUILT_IN = {
    "bicc": "edgefed.learners.bicc:Bicc",
    "planner": "edgefed.policies.planner:Planner",
    "greedy": "edgefed.policies.greedy:Greedy",
    "lstm": "edgefed.policies.lstm:LstmCache",
    "lru": "edgefed.policies.classic:LeastRecentlyUsed",
    "lru2": "edgefed.policies.classic:LeastRecentlyUsedTwice",
    "lfu": "edgefed.policies.classic:LeastFrequentlyUsed",
    "all-local": "edgefed.policies.classic:AllLocal",
}


def load_policy(name: str) -> type[Policy]:
    return load_class(name, BUILT_IN, Policy, "policy")
