"""The [agent] keys of `bicc` in version 1 files, whose scales were those of another network."""

import math
from typing import Any

# Today's default over the default of that time, so that a setting keeps its place beside it.
_SCALES = {
    "actor_learning_rate": 0.008 / 0.03,
    "critic_learning_rate": 0.008 / 0.03,
    "temperature": 0.35 / 2,
    "batch_rows": 160 / 1024,
    "update_every_slots": 4 / 2,
}
_COUNTS = "batch_rows", "update_every_slots"


def migrate_agent(document: dict[str, Any]) -> None:
    agent = document.get("agent")
    if document.get("policy", "bicc") not in ("bicc", "central-a2c") or not isinstance(agent, dict):
        return
    # It weighted the slots between two updates, which no longer make one return.
    agent.pop("discount", None)
    for key, scale in _SCALES.items():
        # Anything but a number is left for the policy to refuse.
        if isinstance(value := agent.get(key), int | float):
            agent[key] = math.ceil(value * scale) if key in _COUNTS else value * scale
