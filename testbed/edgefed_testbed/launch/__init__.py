"""Starting a run in any runtime, watching it, and concluding it."""
