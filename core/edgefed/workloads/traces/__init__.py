"""Users' request logs as demand (docs/traces.md). Only `log` needs DuckDB, and nodes never do."""
