"""A base for the helpers in which a policy keeps what it remembers."""

from typing import Any


class PlainState:
    """Saves and restores every attribute whose name does not begin with an underscore."""

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
