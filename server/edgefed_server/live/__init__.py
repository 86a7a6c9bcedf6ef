"""The cloud of a live network (docs/live.md). No request, result or task key ever reaches it."""
