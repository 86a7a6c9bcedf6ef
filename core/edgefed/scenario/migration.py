"""Scenario files of earlier versions."""

from typing import Any

from edgefed.scenario.old_agents import migrate_agent

FORMAT_VERSION = 2

_STORED_SECTIONS = {"network", "tasks", "trace", "costs", "market", "training", "evaluation"}
_FIRST_COST_KEYS = 9  # how many keys [costs] had in version 1


def is_stored(document: dict[str, Any]) -> bool:
    """Whether edgefed wrote it: it then lists every key, where users list what differs."""
    return (
        document.keys() >= {"version", *_STORED_SECTIONS}
        and all(isinstance(document[section], dict) for section in _STORED_SECTIONS)
        and len(document["costs"]) >= _FIRST_COST_KEYS
    )


def migrate(document: dict[str, Any]) -> None:
    """Bring a version 1 file up to date. A stored run keeps the behaviour that it began with."""
    if document.get("version") != 1:
        return
    document["version"] = FORMAT_VERSION
    migrate_agent(document)
    if is_stored(document):
        document["market"].setdefault("allowance_slots", "unlimited")
        if "participants" in document["training"]:
            document["training"].setdefault("selection", "first")
