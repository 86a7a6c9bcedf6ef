"""Trained models: their files and their hashes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgefed.base.storage import Arrays, load_arrays, save_arrays


def model_sha256(model: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(model.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}\n".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def own_weights(node: int, weights: Arrays) -> Arrays:
    """Name a node's weights for a model that holds one set for each node."""
    return {f"node-{node}/{name}": array for name, array in weights.items()}


def weights_for(node: int, model: Arrays) -> Arrays:
    """The node's own weights if the model has them, and otherwise the shared ones."""
    prefix = f"node-{node}/"
    own = {name.removeprefix(prefix): x for name, x in model.items() if name.startswith(prefix)}
    return own or {name: x for name, x in model.items() if not name.startswith("node-")}


def save_model(
    path: str | Path,
    model: Arrays,
    policy: str,
    agent: Mapping[str, Any] | None = None,
    nodes: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """`agent` is the [agent] section it was trained with, and `nodes` each node's own of both."""
    notes = {} if agent is None else {"agent": agent, "nodes": nodes or {}}
    save_arrays(Path(path), "model", model, policy=policy, **notes)


def load_model(path: str | Path) -> tuple[Arrays, str]:
    """The weights, and the name of the policy that they belong to."""
    model, notes = load_arrays(Path(path), "model")
    return model, notes["policy"]


def model_settings(path: str | Path) -> dict[str, Any]:
    """What was saved with a model: its `policy`, and perhaps its `agent` and `nodes`."""
    return load_arrays(Path(path), "model")[1]
