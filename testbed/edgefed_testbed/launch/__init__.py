"""Starting a run in any runtime, watching it, and concluding it."""

from enum import StrEnum


class RuntimeName(StrEnum):
    LOCAL = "local"
    FLOWER = "flower"
    INLINE = "inline"


class BaselineSet(StrEnum):
    USUAL = "usual"
    ALL = "all"  # trains a second time, without federation
