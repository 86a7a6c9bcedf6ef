"""The books of a simulated run: a slot of trades in each entry, paid if the nodes endorse them."""
