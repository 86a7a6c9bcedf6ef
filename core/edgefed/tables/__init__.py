"""Tables in and out: `reader` for users' files, and `writer`, which needs no DuckDB, for CSV."""
