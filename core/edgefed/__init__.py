"""The edge network as a library: scenarios, slot rules, prices and policies.

Each name is imported on first use, so that ``import edgefed`` loads neither numpy nor numba.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgefed.access.solver import Solution as Solution
    from edgefed.access.solver import solve as solve
    from edgefed.base.errors import InputError as InputError
    from edgefed.base.errors import RunError as RunError
    from edgefed.base.model import load_model as load_model
    from edgefed.base.model import save_model as save_model
    from edgefed.base.settings import Settings as Settings
    from edgefed.contracts import Contract as Contract
    from edgefed.federation.aggregation import Aggregate as Aggregate
    from edgefed.federation.aggregation import Aggregation as Aggregation
    from edgefed.federation.aggregation import Assignment as Assignment
    from edgefed.federation.aggregation import RoundStart as RoundStart
    from edgefed.market.messages import OUTCOME_NAMES as OUTCOME_NAMES
    from edgefed.node.behaviours import Behaviour as Behaviour
    from edgefed.node.update import Update as Update
    from edgefed.policies.interface import Action as Action
    from edgefed.policies.interface import Nearby as Nearby
    from edgefed.policies.interface import Policy as Policy
    from edgefed.policies.interface import Result as Result
    from edgefed.policies.interface import Site as Site
    from edgefed.policies.interface import View as View
    from edgefed.policies.split import estimated_split as estimated_split
    from edgefed.runs.inline import Outcome as Outcome
    from edgefed.runs.inline import simulate as simulate
    from edgefed.scenario import Scenario as Scenario
    from edgefed.scenario import load_scenario as load_scenario
    from edgefed.workloads.interface import Requests as Requests
    from edgefed.workloads.interface import Workload as Workload
    from edgefed_testbed.api import compare as compare
    from edgefed_testbed.api import run as run

_MODULES = {
    "run": "edgefed_testbed.api",
    "compare": "edgefed_testbed.api",
    "Aggregate": "edgefed.federation.aggregation",
    "Assignment": "edgefed.federation.aggregation",
    "RoundStart": "edgefed.federation.aggregation",
    "Behaviour": "edgefed.node.behaviours",
    "Workload": "edgefed.workloads.interface",
    "Requests": "edgefed.workloads.interface",
    "OUTCOME_NAMES": "edgefed.market.messages",
    "Solution": "edgefed.access.solver",
    "solve": "edgefed.access.solver",
    "Aggregation": "edgefed.federation.aggregation",
    "Contract": "edgefed.contracts",
    "InputError": "edgefed.base.errors",
    "RunError": "edgefed.base.errors",
    "Outcome": "edgefed.runs.inline",
    "simulate": "edgefed.runs.inline",
    "load_model": "edgefed.base.model",
    "save_model": "edgefed.base.model",
    "Update": "edgefed.node.update",
    "estimated_split": "edgefed.policies.split",
    "Action": "edgefed.policies.interface",
    "Nearby": "edgefed.policies.interface",
    "Policy": "edgefed.policies.interface",
    "Result": "edgefed.policies.interface",
    "Site": "edgefed.policies.interface",
    "View": "edgefed.policies.interface",
    "Scenario": "edgefed.scenario",
    "load_scenario": "edgefed.scenario",
    "Settings": "edgefed.base.settings",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'edgefed' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
