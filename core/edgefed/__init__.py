"""The edge network as a library: scenarios, slot rules, prices and policies.

Each name is imported on first use, so that ``import edgefed`` loads neither numpy nor numba.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgefed.access.solver import Solution as Solution
    from edgefed.access.solver import solve as solve
    from edgefed.aggregation import Aggregation as Aggregation
    from edgefed.contracts import Contract as Contract
    from edgefed.errors import InputError as InputError
    from edgefed.errors import RunError as RunError
    from edgefed.inline import Outcome as Outcome
    from edgefed.inline import simulate as simulate
    from edgefed.model import load_model as load_model
    from edgefed.model import save_model as save_model
    from edgefed.policies.split import estimated_split as estimated_split
    from edgefed.policy import Action as Action
    from edgefed.policy import Policy as Policy
    from edgefed.policy import Result as Result
    from edgefed.policy import Site as Site
    from edgefed.policy import View as View
    from edgefed.scenario import Scenario as Scenario
    from edgefed.scenario import load_scenario as load_scenario
    from edgefed.settings import Settings as Settings
    from edgefed.update import Update as Update

_MODULES = {
    "Solution": "access.solver",
    "solve": "access.solver",
    "Aggregation": "aggregation",
    "Contract": "contracts",
    "InputError": "errors",
    "RunError": "errors",
    "Outcome": "inline",
    "simulate": "inline",
    "load_model": "model",
    "save_model": "model",
    "Update": "update",
    "estimated_split": "policies.split",
    "Action": "policy",
    "Policy": "policy",
    "Result": "policy",
    "Site": "policy",
    "View": "policy",
    "Scenario": "scenario",
    "load_scenario": "scenario",
    "Settings": "settings",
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
