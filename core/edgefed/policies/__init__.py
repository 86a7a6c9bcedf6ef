"""The built-in policies. Each is imported only when chosen, since learners bring torch."""

from edgefed.base.plugins import PluginKind, load_class
from edgefed.policies.interface import Policy

BUILT_IN = {
    "bicc": "edgefed.learners.bicc.agent:Bicc",
    "bicc-paper": "edgefed.learners.bicc_paper:BiccPaper",
    "central-a2c": "edgefed.learners.central:CentralActorCritic",
    "fade": "edgefed.learners.dqn:Fade",
    "efmfdqn": "edgefed.learners.dqn:Efmfdqn",
    "planner": "edgefed.policies.planner:Planner",
    "clairvoyant": "edgefed.policies.clairvoyant:Clairvoyant",
    "formula": "edgefed.policies.formula:Formula",
    "gdsf": "edgefed.policies.gdsf:Gdsf",
    "hash": "edgefed.policies.gdsf:HashOwner",
    "greedy": "edgefed.policies.greedy:Greedy",
    "lstm": "edgefed.learners.lstm_cache:LstmCache",
    "lru": "edgefed.policies.classic:LeastRecentlyUsed",
    "lru2": "edgefed.policies.classic:LeastRecentlyUsedTwice",
    "lfu": "edgefed.policies.classic:LeastFrequentlyUsed",
    "all-local": "edgefed.policies.classic:AllLocal",
}

# The caching rules that train nothing, and see neither the future nor the true preferences.
RULES = ("formula", "gdsf", "hash", "greedy", "lru", "lru2", "lfu")


def load_policy(name: str) -> type[Policy]:
    return load_class(PluginKind.POLICY, name, BUILT_IN, Policy)
