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
    from edgefed.federation.aggregation import Aggregation as Aggregation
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

_MODULES = {
    "Solution": "access.solver",
    "solve": "access.solver",
    "Aggregation": "federation.aggregation",
    "Contract": "contracts",
    "InputError": "base.errors",
    "RunError": "base.errors",
    "Outcome": "runs.inline",
    "simulate": "runs.inline",
    "load_model": "base.model",
    "save_model": "base.model",
    "Update": "node.update",
    "estimated_split": "policies.split",
    "Action": "policies.interface",
    "Nearby": "policies.interface",
    "Policy": "policies.interface",
    "Result": "policies.interface",
    "Site": "policies.interface",
    "View": "policies.interface",
    "Scenario": "scenario",
    "load_scenario": "scenario",
    "Settings": "base.settings",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'edgefed' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(f"edgefed.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
