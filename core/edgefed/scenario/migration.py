"""Scenario files of earlier versions."""

from typing import Any

from edgefed.scenario.costs import Costs
from edgefed.scenario.old_agents import migrate_agent
from edgefed.scenario.training import Training

FORMAT_VERSION = 2

_STORED_SECTIONS = {"network", "tasks", "trace", "costs", "market", "training", "evaluation"}


def is_stored(document: dict[str, Any]) -> bool:
    """Whether edgefed wrote it: it then lists every key, where users list what differs."""
    return (
        document.keys() >= {"version", *_STORED_SECTIONS}
        and all(isinstance(document[section], dict) for section in _STORED_SECTIONS)
        and document["costs"].keys() >= Costs.model_fields.keys()
    )


def migrate(document: dict[str, Any]) -> None:
    """Bring a version 1 file up to date. A stored run keeps the behaviour that it began with."""
    if document.get("version") != 1:
        return
    document["version"] = FORMAT_VERSION
    migrate_agent(document)
    selects = "selection" in Training.model_fields
    if is_stored(document) and "participants" in document["training"] and selects:
        document["training"].setdefault("selection", "first")
