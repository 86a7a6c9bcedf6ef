"""What the user asked to serve, checked before anything heavy is imported or any file is made."""

from functools import reduce
from pathlib import Path
from typing import Any

from edgefed.base.errors import InputError
from edgefed.runs.files import RunFiles
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.live import LIVE_DEFAULTS
from edgefed_testbed.launch.request import require_unused
from edgefed_testbed.live import is_live

_SIMULATION_ONLY = ("network.cache_share", "market.credit_limit", "trace.path", "access")
# The keys, the ledger's terms and the stored model depend on these.
_FIXED = (
    *("network.nodes", "policy", "training.aggregation", "market.contract"),
    *("market.share_credits_per_bit", "market.compute_credits_per_cycle"),
)


def for_live(scenario: Scenario) -> Scenario:
    """The scenario as live nodes run it: checked, and with their defaults filled in."""
    if not scenario.functions:
        raise InputError(
            "The scenario has no function to serve. Add one, such as [functions.tile] with "
            'upstream = "http://127.0.0.1:9000", or try `edgefed live --example`.'
        )
    ignored = [key for key in _SIMULATION_ONLY if _setting(scenario, key) is not None]
    for node, own in scenario.nodes.items():
        given = own.model_dump(exclude_defaults=True).keys() - {"policy", "agent", "personal"}
        ignored += [f"nodes.{node}.{key}" for key in sorted(given)]
    if ignored:
        raise InputError(f"{ignored[0]} applies only to simulated runs. Remove it.")
    if scenario.live.port + scenario.network.nodes > 2**16:
        raise InputError("Nodes count up from live.port, and would pass 65535. Lower it.")
    unset = {key: value for key, value in LIVE_DEFAULTS.items() if not _is_set(scenario, key)}
    return scenario.resolved(unset)


def check_folder(out: Path, scenario: Scenario) -> None:
    """Raise unless the folder is new, or holds a live network that this scenario can carry on."""
    if not is_live(out):
        require_unused(out)
        return
    check_settings(out, scenario)
    if RunFiles(out).genesis.exists() and not RunFiles(out).members.exists():
        raise InputError(f"The keys of the network in {out} are not there. Choose another --out.")


def check_settings(out: Path, scenario: Scenario) -> None:
    """Raise if the scenario changes what the network in this folder cannot change."""
    if not RunFiles(out).scenario.exists():  # it was stopped as its folder was being made
        return
    stored = load_scenario(RunFiles(out).scenario)
    for key in _FIXED:
        if _setting(stored, key) != _setting(scenario, key):
            raise InputError(
                f"The network in {out} was started with {key} = {_setting(stored, key)!r}, which "
                "cannot change. Set it back, or choose another --out."
            )
    if scenario.live.model not in (None, stored.live.model) and RunFiles(out).genesis.exists():
        raise InputError(
            f"The network in {out} carries on with its own model, so it cannot start from "
            f"{scenario.live.model}. Remove live.model, or choose another --out."
        )


def _setting(scenario: Scenario, dotted_key: str) -> Any:
    return reduce(getattr, dotted_key.split("."), scenario)


def _is_set(scenario: Scenario, dotted_key: str) -> bool:
    section, key = dotted_key.split(".")
    return key in getattr(scenario, section).model_fields_set
