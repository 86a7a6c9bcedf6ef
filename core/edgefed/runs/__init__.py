"""A whole run in one process, and the folder that any run writes."""
