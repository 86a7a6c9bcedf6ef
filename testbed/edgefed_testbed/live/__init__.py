"""Starting, loading and concluding a network of live nodes (docs/live.md)."""

from pathlib import Path

from edgefed_protocol.live import TRAFFIC_FILE


def is_live(folder: Path) -> bool:
    return (folder / TRAFFIC_FILE).is_file()
