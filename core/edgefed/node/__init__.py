"""One edge node: its view of a slot, its cache, its bills and its update."""
