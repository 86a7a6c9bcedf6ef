"""A node that serves real requests (docs/live.md). Start reading at `resolver.py`."""
