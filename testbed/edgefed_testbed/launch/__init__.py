"""Starting a run in any runtime, watching it, and concluding it."""

from enum import StrEnum


class RuntimeName(StrEnum):
    LOCAL = "local"
    FLOWER = "flower"
    INLINE = "inline"
