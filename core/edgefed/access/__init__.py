"""The access layer: what happens between a device and its node. See docs/access.md."""
