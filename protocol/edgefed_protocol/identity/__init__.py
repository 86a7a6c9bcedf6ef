"""Who takes part in a run: members, their keys and mutual TLS."""
